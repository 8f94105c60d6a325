// Which resources count when a node is scored by how full a pod would leave it.
#pragma once

#include "framework/plugin.h"

namespace muster {

inline const Name kEphemeralStorage{"ephemeral-storage"};

// What the node offers of the resource, or 0 to leave it out. Huge pages and extended resources are left
// out for a pod that does not ask for them, so that they neither attract nor repel it.
inline int64_t scored_allocatable(const Name& resource, const Shape& shape, const Node& node) {
  const bool always = resource == kCpu || resource == kMemory || resource == kEphemeralStorage;
  return always || (resource != kPods && shape.requests.lists(resource)) ? node.allocatable[resource] : 0;
}

}  // namespace muster
