// A node admits a pod only if the pod tolerates each of its NoSchedule and NoExecute taints. Of the
// nodes that do, those with fewer untolerated PreferNoSchedule taints score higher.
#pragma once

#include <algorithm>

#include "framework/plugin.h"
#include "plugins/normalize.h"

namespace muster {

struct TaintToleration final : Filter, ClusterScore {
  bool reads_only_state(const Shape& /*shape*/) const override { return true; }

  Verdict check(const Shape& shape, const Node& node) const override {
    if (tolerates_hard_taints(shape.tolerations, node.taints)) return Verdict::fits();
    return Verdict::never("node(s) had untolerated taint(s)");
  }

  bool applies(const Cluster& cluster, const Pod& /*pod*/) const override {
    return cluster.nodes().any_soft_taint();
  }

  std::vector<int64_t> score_all(const Cluster& /*cluster*/, const Pod& pod,
                                 std::span<const Node* const> nodes) const override {
    std::vector<int64_t> scores;
    scores.reserve(nodes.size());
    for (const Node* node : nodes) {
      scores.push_back(std::ranges::count_if(node->taints, [&](const Taint& taint) {
        return taint.effect == Effect::kPreferNoSchedule && !tolerates(pod.shape->tolerations, taint);
      }));
    }
    scale_to_largest(scores);
    for (int64_t& score : scores) score = kMaxScore - score;
    return scores;
  }
};

}  // namespace muster
