// A node must match the pod's node selector and its required node affinity. Of the nodes that do, those
// that match more weight of its preferred terms score higher. A profile may add terms of both sorts to every
// pod.
#pragma once

#include "framework/plugin.h"
#include "framework/plugin_settings.h"
#include "plugins/normalize.h"

namespace muster {

class NodeAffinity final : public Filter, public ClusterScore {
 public:
  explicit NodeAffinity(const PluginSettings& settings = {})
      : arguments_(settings.arguments.value_or(PluginArguments{})) {}

  bool reads_only_state(const Shape& shape) const override {
    return !arguments_.added_affinity && shape.node_selector.empty() && !shape.node_affinity;
  }

  Verdict check(const Shape& shape, const Node& node) const override {
    if (arguments_.added_affinity && !arguments_.added_affinity->matches(node.name, node.labels)) {
      return Verdict::never("node(s) didn't match scheduler-enforced node affinity");
    }
    if (shape.selects(node.name, node.labels)) return Verdict::fits();
    return Verdict::never("node(s) didn't match Pod's node affinity/selector");
  }

  bool applies(const Cluster& /*cluster*/, const Pod& pod) const override {
    return !pod.relations.node_preferences.empty() || !arguments_.added_preferences.empty();
  }

  std::vector<int64_t> score_all(const Cluster& /*cluster*/, const Pod& pod,
                                 std::span<const Node* const> nodes) const override {
    std::vector<int64_t> scores(nodes.size());
    for (const auto* preferences : {&pod.relations.node_preferences, &arguments_.added_preferences}) {
      for (const auto& [term, weight] : *preferences) {
        for (size_t i = 0; i < nodes.size(); ++i) {
          if (term.matches(nodes[i]->name, nodes[i]->labels)) scores[i] += weight;
        }
      }
    }
    scale_to_largest(scores);
    return scores;
  }

 private:
  PluginArguments arguments_;
};

}  // namespace muster
