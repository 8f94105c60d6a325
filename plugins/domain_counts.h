// Sums of per-node counts over the values of one node label.
#pragma once

#include <cstdint>
#include <vector>

#include "framework/plugin.h"

namespace muster {

class DomainCounts {
 public:
  DomainCounts(const Cluster& cluster, const Name& key)
      : domains_(&cluster.nodes().domains(key)), counts_(domains_->count) {}

  // Adds `weight` for each pod of the tally on a node that `included` accepts. Returns the pods added.
  int add(const Tally& tally, int64_t weight, auto included) {
    int added = 0;
    for (const auto& [node, pods] : tally.pods_by_node) {
      if (domain(node) == Domains::kNone || !included(node)) continue;
      counts_[domain(node)] += weight * pods;
      added += pods;
    }
    return added;
  }
  int add(const Tally& tally, int64_t weight = 1) {
    return add(tally, weight, [](NodeId) { return true; });
  }

  int32_t domain(NodeId node) const { return domains_->of_node[node]; }
  size_t domain_count() const { return counts_.size(); }
  bool labelled(NodeId node) const { return domain(node) != Domains::kNone; }
  // The sum in the node's domain. 0 for a node without the label.
  int64_t around(NodeId node) const { return labelled(node) ? counts_[domain(node)] : 0; }

 private:
  const Domains* domains_;
  std::vector<int64_t> counts_;
};

}  // namespace muster
