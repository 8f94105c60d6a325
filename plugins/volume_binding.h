// A pod goes where its bound volumes reach, and where each claim that waits for its first consumer can take
// a free volume or have one made.
#pragma once

#include "framework/plugin.h"

namespace muster {

struct VolumeBinding final : Admit, ClusterFilter, Reserve {
  // A pod waits while one of its claims is of no use on any node.
  std::optional<Wait> admit(const Cluster& cluster, std::span<Pod* const> pods, Topics& read) const override;
  NodeTest prepare(const Cluster& cluster, const Pod& pod, Topics& read) const override;
  void reserve(const Cluster& cluster, const Pod& pod, const Node& node,
               Reservation& reservation) const override;
};

}  // namespace muster
