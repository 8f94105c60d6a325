// A node takes no more distinct volumes of a CSI driver than its CSINode allows. Those of its pods count,
// and those that are still attached.
#pragma once

#include "framework/plugin.h"

namespace muster {

struct NodeVolumeLimits final : ClusterFilter, Admit {
  NodeTest prepare(const Cluster& cluster, const Pod& pod, Topics& read) const override;
  // A pod waits if its limits, or what counts toward them, cannot be read.
  std::optional<Wait> admit(const Cluster& cluster, std::span<Pod* const> pods, Topics& read) const override;
};

}  // namespace muster
