// Keeps whole nodes free for large jobs. A GPU pod prefers a node whose GPUs are already in use, and
// then the one that it leaves with the fewest free; with the strategy Spread, the one that it leaves
// with the largest share free. A pod without GPUs prefers a node with no free GPU, and then one where it
// leaves the free GPUs enough cpu and memory.
#pragma once

#include <algorithm>
#include <array>

#include "framework/plugin.h"
#include "framework/plugin_settings.h"

namespace muster {

class GpuPacking final : public Score {
 public:
  static constexpr std::array<std::string_view, 2> kStrategies = {"BinPack", "Spread"};

  explicit GpuPacking(const PluginSettings& settings = {}) : spread_(settings.strategy == "Spread") {}

  int score(const Shape& shape, const Node& node) const override {
    const auto total = static_cast<double>(gpus_in(node.allocatable));
    const auto used = static_cast<double>(gpus_in(node.requested));
    const auto wanted = static_cast<double>(gpus_in(shape.requests));
    const double left = std::max(total - used - wanted, 0.0);
    if (wanted == 0)
      return left == 0 ? kMaxScore : static_cast<int>(kHalf * served_share(shape, node, left / total));
    if (spread_) return static_cast<int>(kMaxScore * left / std::max(total, 1.0));
    return (used > 0 ? kHalf : 0) + static_cast<int>(kHalf * kSnugness / (kSnugness + left));
  }

 private:
  static constexpr int kHalf = kMaxScore / 2;
  // The number of GPUs left over at which a fit scores half as much as an exact one.
  static constexpr double kSnugness = 4;
  // A GPU is still useful with this much of its even share of the node's cpu and memory.
  static constexpr double kUsefulShare = 0.5;

  // The share of the free GPUs that would still have enough cpu and memory beside the pod.
  static double served_share(const Shape& shape, const Node& node, double free_gpu_share) {
    double served = 1;
    for (const Name* resource : {&kCpu, &kMemory}) {
      const auto allocatable = static_cast<double>(node.allocatable[*resource]);
      if (allocatable <= 0) continue;
      const auto left = static_cast<double>(node.free(*resource) - shape.requests[*resource]);
      served = std::min(served, left / (allocatable * free_gpu_share * kUsefulShare));
    }
    return std::max(served, 0.0);
  }

  bool spread_;
};

}  // namespace muster
