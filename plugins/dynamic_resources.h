// A pod's resource claims must exist, and a node must reach the devices of those that are allocated and
// have free devices for the rest. Eviction frees no device at once, so a rejection is `never`.
#pragma once

#include "framework/plugin.h"
#include "plugins/device_selection.h"

namespace muster {

class DynamicResources final : public Admit, public ClusterFilter, public Reserve {
 public:
  std::optional<Wait> admit(const Cluster& cluster, std::span<Pod* const> pods, Topics& read) const override;
  NodeTest prepare(const Cluster& cluster, const Pod& pod, Topics& read) const override;
  void reserve(const Cluster& cluster, const Pod& pod, const Node& node,
               Reservation& reservation) const override;

 private:
  mutable DeviceSelections selections_;
};

}  // namespace muster
