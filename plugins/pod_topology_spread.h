// Spreads matching pods over the values of a node label. Under DoNotSchedule no domain may get more than
// `maxSkew` ahead of the emptiest; under ScheduleAnyway emptier domains score higher. A pod with no
// constraints of its own gets the profile's default ones, over the pods of its Services and controller.
#pragma once

#include "framework/plugin.h"
#include "framework/plugin_settings.h"

namespace muster {

class PodTopologySpread final : public ClusterFilter, public ClusterScore {
 public:
  explicit PodTopologySpread(const PluginSettings& settings = {})
      : arguments_(settings.arguments.value_or(PluginArguments{})) {}

  NodeTest prepare(const Cluster& cluster, const Pod& pod, Topics& read) const override;

  bool applies(const Cluster& cluster, const Pod& pod) const override;
  std::vector<int64_t> score_all(const Cluster& cluster, const Pod& pod,
                                 std::span<const Node* const> nodes) const override;

 private:
  // Whether there are default constraints of this sort, and the pod has none of its own to replace them.
  bool takes_defaults(const Pod& pod, bool required) const;
  std::vector<SpreadConstraint> constraints_of(const Cluster& cluster, const Pod& pod, bool required) const;

  PluginArguments arguments_;
};

}  // namespace muster
