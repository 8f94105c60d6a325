// A node must match the pod's node selector and its required node affinity. Of the nodes that do, those
// that match more weight of its preferred terms score higher.
#pragma once

#include "framework/plugin.h"
#include "plugins/normalize.h"

namespace muster {

struct NodeAffinity final : Filter, ClusterScore {
  Verdict check(const Shape& shape, const Node& node) const override {
    if (shape.selects(node.name, node.labels)) return Verdict::fits();
    return Verdict::never("node(s) didn't match Pod's node affinity/selector");
  }

  bool applies(const Cluster& /*cluster*/, const Pod& pod) const override {
    return !pod.relations.node_preferences.empty();
  }

  std::vector<int64_t> score_all(const Cluster& /*cluster*/, const Pod& pod,
                                 std::span<const Node* const> nodes) const override {
    std::vector<int64_t> scores(nodes.size());
    for (size_t i = 0; i < nodes.size(); ++i) {
      for (const auto& [term, weight] : pod.relations.node_preferences) {
        if (term.matches(nodes[i]->name, nodes[i]->labels)) scores[i] += weight;
      }
    }
    scale_to_largest(scores);
    return scores;
  }
};

}  // namespace muster
