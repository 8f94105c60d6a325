// A pod's resource claims must exist, and a node must reach the devices of those that are allocated and
// have free devices for the rest. Eviction frees no device at once, so a rejection is `never`.
#pragma once

#include "framework/plugin.h"
#include "framework/profile.h"
#include "plugins/device_selection.h"

namespace muster {

struct EarlierFilters {
  std::vector<const Filter*> filters;
  std::vector<const ClusterFilter*> cluster_filters;
};

class DynamicResources final : public Admit, public ClusterFilter, public Reserve {
 public:
  // `earlier` has the plugins that run before this one.
  explicit DynamicResources(const Profile& earlier) : earlier_{earlier.filters, earlier.cluster_filters} {}

  std::optional<Wait> admit(const Cluster& cluster, std::span<Pod* const> pods, Topics& read) const override;
  NodeTest prepare(const Cluster& cluster, const Pod& pod, Topics& read) const override;
  void reserve(const Cluster& cluster, const Pod& pod, const Node& node,
               Reservation& reservation) const override;

 private:
  EarlierFilters earlier_;
  mutable DeviceSelections selections_;
};

}  // namespace muster
