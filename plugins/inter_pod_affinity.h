// Keeps a pod in the domains of pods that it has affinity to, and out of the domains of pods that it has
// anti-affinity to or that have anti-affinity to it. Preferred terms, on either side, are a score.
#pragma once

#include "framework/plugin.h"
#include "framework/plugin_settings.h"

namespace muster {

class InterPodAffinity final : public ClusterFilter, public ClusterScore, public Admit {
 public:
  explicit InterPodAffinity(const PluginSettings& settings = {})
      : arguments_(settings.arguments.value_or(PluginArguments{})) {}

  NodeTest prepare(const Cluster& cluster, const Pod& pod, Topics& read) const override;

  bool applies(const Cluster& cluster, const Pod& pod) const override;
  std::vector<int64_t> score_all(const Cluster& cluster, const Pod& pod,
                                 std::span<const Node* const> nodes) const override;

  // A required term that selects namespaces by label cannot be checked without reading namespaces.
  std::optional<Wait> admit(const Cluster& cluster, std::span<Pod* const> pods, Topics& read) const override;

 private:
  int64_t signed_weight(const PodTerm& term) const;

  PluginArguments arguments_;
};

}  // namespace muster
