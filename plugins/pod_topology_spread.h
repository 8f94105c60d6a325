// Spreads matching pods over the values of a node label. Under DoNotSchedule no domain may get more than
// `maxSkew` ahead of the emptiest; under ScheduleAnyway emptier domains score higher.
#pragma once

#include "framework/plugin.h"

namespace muster {

struct PodTopologySpread final : ClusterFilter, ClusterScore {
  NodeTest prepare(const Cluster& cluster, const Pod& pod, Topics& read) const override;

  bool applies(const Cluster& cluster, const Pod& pod) const override;
  std::vector<int64_t> score_all(const Cluster& cluster, const Pod& pod,
                                 std::span<const Node* const> nodes) const override;
};

}  // namespace muster
