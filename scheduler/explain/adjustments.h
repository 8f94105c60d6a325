// The changes that might start a gang. Nothing here decides whether one does: the Sandbox tries them.
#pragma once

#include <functional>
#include <ranges>
#include <span>
#include <vector>

#include "scheduler/explain/explanation.h"

namespace muster::explain {

struct Adjustment {
  // Makes the change and describes it. The amount is from 1 to `most`, and more never helps less.
  using Apply = std::function<Step(Variation&, int64_t amount)>;

  Apply apply;
  int64_t most = 1;
};

// Changes that belong together. They hold no pointer into the Cluster.
using Bundle = std::vector<Adjustment>;

// The gang as the unchanged try has left it.
struct Scene {
  const Workbench& bench;
  const Facts& facts;
  const Member& stuck;                   // A member for which there is no node.
  std::span<const Node* const> nearest;  // All nodes, by how close they come to taking it.

  // The members that have no node in the Facts.
  auto unplaced() const {
    return facts.members | std::views::filter([](const PodInfo& pod) { return is_unplaced(pod); });
  }
  static bool is_unplaced(const PodInfo& pod) {
    return pod.bound_node.empty() && pod.phase == PodInfo::Phase::kLive && !pod.terminating;
  }
};

// Changes each member that has no node.
void edit_members(Variation& variation, const std::function<void(PodInfo&)>& edit);
void edit_shapes(Variation& variation, const std::function<void(Shape&)>& edit);
// An Adjustment of one size that does just that.
Adjustment of_members(Step step, std::function<void(PodInfo&)> edit);

// What holds the gang back whatever the nodes: its own keys, its members and its queue's terms.
Bundle admission_adjustments(const Scene& scene);
// Each of these gives it more right to the room that there is.
std::vector<Bundle> entitlement_adjustments(const Scene& scene);
// Each of these opens some nodes to it.
std::vector<Bundle> access_adjustments(const Scene& scene);
// Each of these adds nodes of one kind.
std::vector<Bundle> capacity_adjustments(const Scene& scene);
// Each of these has it ask for less.
std::vector<Bundle> concession_adjustments(const Scene& scene);

}  // namespace muster::explain
