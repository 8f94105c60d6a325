// A gang goes before those that its priority outranks: inside its own queue, and outside the declared
// queues. Between declared queues priority says nothing, or any team could jump the line.
#pragma once

#include "framework/plugin.h"

namespace muster {

struct PrioritySort final : Order {
  std::weak_ordering compare(const Standing& a, const Standing& b) const override {
    const Standing& lower = a.priority < b.priority ? a : b;
    if (a.queue != b.queue && lower.queue_declared) return std::weak_ordering::equivalent;
    return b.priority <=> a.priority;
  }
};

}  // namespace muster
