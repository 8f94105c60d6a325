// Prefers the node on which cpu and memory, or the configured resources, would be used in the most equal
// shares. Only real requests count, and a pod that asks for none of the resources scores 0 everywhere.
#pragma once

#include <algorithm>
#include <cmath>

#include <absl/container/inlined_vector.h>

#include "framework/plugin.h"
#include "framework/plugin_settings.h"
#include "plugins/resource_shares.h"

namespace muster {

class NodeResourcesBalancedAllocation final : public Score {
 public:
  explicit NodeResourcesBalancedAllocation(const PluginSettings& settings = {})
      : resources_(settings.arguments.value_or(PluginArguments{}).resources) {}

  bool reads_only_state(const Shape& /*shape*/) const override { return true; }

  int score(const Shape& shape, const Node& node) const override {
    absl::InlinedVector<double, 4> shares;
    bool requested = false;
    for (const auto& [resource, weight] : resources_) {
      requested |= resource != kPods && shape.requests.lists(resource);
      const int64_t allocatable = scored_allocatable(resource, shape, node);
      if (allocatable <= 0) continue;
      const auto used = static_cast<double>(node.requested[resource] + shape.requests[resource]);
      shares.push_back(std::min(used / static_cast<double>(allocatable), 1.0));
    }
    return requested ? static_cast<int>((1 - standard_deviation(shares)) * kMaxScore) : 0;
  }

 private:
  static double standard_deviation(std::span<const double> shares) {
    if (shares.size() < 2) return 0;
    // The general formula would round differently from kube-scheduler's.
    if (shares.size() == 2) return std::abs((shares[0] - shares[1]) / 2);
    const auto count = static_cast<double>(shares.size());
    const double mean = std::ranges::fold_left(shares, 0.0, std::plus()) / count;
    double squares = 0;
    for (const double share : shares) squares += (share - mean) * (share - mean);
    return std::sqrt(squares / count);
  }

  std::vector<PluginArguments::ScoredResource> resources_;
};

}  // namespace muster
