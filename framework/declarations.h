// What objects other than a pod say of its gang and queue: owners, PodGroups and other schedulers' queues.
#pragma once

#include <string>
#include <vector>

#include "framework/pod.h"
#include "framework/policy.h"

namespace muster {

struct DeclarationChange {};

class Declarations {
 public:
  struct Effect {
    std::vector<std::string> pods;  // The UIDs of those to resolve again, in order.
    bool queues_changed = false;
  };

  Effect apply(const DeclarationChange& /*change*/) { return {}; }
  // Fills in what a pod with a Membership leaves to other objects. A second call changes nothing.
  void resolve(PodInfo& /*pod*/) {}
  // `sign` is 1 when the Cluster takes in a resolved pod that has a Membership, and -1 before it lets go.
  void track(const PodInfo& /*pod*/, int /*sign*/) {}
  // One for each name, sorted.
  std::vector<QueueSpec> queues() const { return {}; }
};

}  // namespace muster
