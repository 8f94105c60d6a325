// Chooses the node, and for a share of a GPU the device, so that few GPUs are left unusable.
//
// ExpectedWaste takes the place that adds least to the expected waste. It is BinPack unless the Demand is
// ready. With BinPack a share prefers the tightest device that is already shared. A GPU pod prefers a node
// whose GPUs are in use, and then the one that it leaves with the fewest free. With Spread it prefers the
// node that it leaves with the largest share free, and the emptiest device. With both, a pod without GPUs
// prefers a node with no free GPU, and then one where it leaves the free GPUs enough cpu and memory.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "framework/plugin.h"
#include "framework/plugin_settings.h"
#include "plugins/expected_waste.h"

namespace muster {

class GpuPacking final : public DemandScore, public Reserve {
 public:
  static constexpr std::array<std::string_view, 3> kStrategies = {"ExpectedWaste", "BinPack", "Spread"};

  explicit GpuPacking(const PluginSettings& settings = {})
      : strategy_(settings.strategy == "Spread"    ? Strategy::kSpread
                  : settings.strategy == "BinPack" ? Strategy::kBinPack
                                                   : Strategy::kExpectedWaste) {}

  bool reads_only_state(const Shape& /*shape*/) const override { return true; }

  int score(const Shape& shape, const Node& node) const override {
    if (shape.share.devices == 0) return score_whole(shape, node);
    const std::vector<GpuOption> options = gpu_options(shape.share, node);
    if (std::ssize(options) < shape.share.devices) return 0;
    return strategy_ == Strategy::kSpread
               ? spread_share(shape.share, node)
               : pack_share(shape.share, node, std::span(options).first(shape.share.devices));
  }

  bool reads_demand() const override { return strategy_ == Strategy::kExpectedWaste; }

  double score_for(const Demand& demand, const Shape& shape, const Node& node) const override {
    Leftover leftover(demand, node);
    if (!leftover.has_gpu()) return wants_gpus(shape) ? 0 : kMaxScore;
    const double before = leftover.waste();
    leftover.take(shape.requests);
    double after = 0;
    int packed = 0;
    if (shape.share.devices == 0) {
      after = leftover.waste();
      packed = score_whole(shape, node);
    } else {
      const std::vector<GpuOption> options = gpu_options(shape.share, node);
      if (std::ssize(options) < shape.share.devices) return 0;
      after = least_wasteful(leftover, shape.share, node, options).waste;
      packed = pack_share(shape.share, node, std::span(options).first(shape.share.devices));
    }
    // BinPack has a say while few pods have been seen, and where pods end, since it lets whole nodes drain.
    const double cost = after - before - kPrior / demand.gpu_pods() * packed -
                        demand.turnover() * (kDraining * packed + kFullness * fullness(shape, node));
    return kHalf - kHalf * cost / (std::abs(cost) + kMilliGpus);
  }

  // Where it chooses none, GpuSharing takes the tightest devices.
  void reserve(const Cluster& cluster, const Pod& pod, const Node& node,
               Reservation& reservation) const override {
    const GpuShare& share = pod.shape->share;
    if (share.devices == 0) return;
    const std::vector<GpuOption> options = gpu_options(share, node);
    if (std::ssize(options) < share.devices) return;
    if (strategy_ == Strategy::kSpread) {
      reservation.gpus = take_gpus(std::span(options).last(share.devices), node);
    } else if (reads_demand() && cluster.demand().ready()) {
      Leftover leftover(cluster.demand(), node);
      leftover.take(pod.shape->requests);
      reservation.gpus = take_gpus(least_wasteful(leftover, share, node, options).devices, node);
    }
  }

 private:
  enum class Strategy { kExpectedWaste, kBinPack, kSpread };

  struct Choice {
    std::span<const GpuOption> devices;
    double waste = 0;
  };

  static constexpr int kHalf = kMaxScore / 2;
  static constexpr int kQuarter = kMaxScore / 4;
  // The number of GPUs left over at which a fit scores half as much as an exact one.
  static constexpr double kSnugness = 4;
  // A GPU is still useful with this much of its even share of the node's cpu and memory.
  static constexpr double kUsefulShare = 0.5;
  // The waste that one of BinPack's points makes up for: after one pod, and at full turnover.
  static constexpr double kPrior = 100;
  static constexpr double kDraining = 50;
  // Likewise at full turnover, for a node whose cpu and memory are all taken.
  static constexpr double kFullness = 1000;

  // A share of several devices gets neighbours in the order of tightness.
  static Choice least_wasteful(const Leftover& leftover, const GpuShare& share, const Node& node,
                               std::span<const GpuOption> options) {
    const int64_t size = size_on(share, node);
    Choice best;
    for (size_t first = 0; first + share.devices <= options.size(); ++first) {
      if (first > 0 && options[first - 1].left == options[first + share.devices - 1].left) continue;
      const std::span<const GpuOption> devices = options.subspan(first, share.devices);
      Leftover after = leftover;
      for (const GpuOption& device : devices) after.take(device, size);
      if (const double waste = after.waste(); first == 0 || waste < best.waste) best = {devices, waste};
    }
    return best;
  }

  int score_whole(const Shape& shape, const Node& node) const {
    const auto total = to_double(gpus_in(node.allocatable));
    const auto wanted = to_double(gpus_in(shape.requests));
    const double left = free_after(node, wanted);
    if (wanted == 0)
      return left == 0 ? kMaxScore : static_cast<int>(kHalf * served_share(shape, node, left / total));
    if (strategy_ == Strategy::kSpread) return static_cast<int>(kMaxScore * left / std::max(total, 1.0));
    return pack_whole(node, wanted);
  }

  static double free_after(const Node& node, double taken) {
    return std::max(to_double(gpus_in(node.allocatable) - gpus_in(node.requested)) - taken, 0.0);
  }

  static int pack_whole(const Node& node, double wanted) {
    return (gpus_in(node.requested) > 0 ? kHalf : 0) +
           static_cast<int>(kHalf * kSnugness / (kSnugness + free_after(node, wanted)));
  }

  // The top quarter is for shares that open no device.
  static int pack_share(const GpuShare& share, const Node& node, std::span<const GpuOption> devices) {
    const auto opened = std::ranges::count(devices, nullptr, &GpuOption::gpu);
    if (opened > 0) return pack_whole(node, static_cast<double>(opened)) * (kMaxScore - kQuarter) / kMaxScore;
    return kMaxScore - static_cast<int>(kQuarter * (devices.back().left - size_on(share, node)) / kWholeGpu);
  }

  static int spread_share(const GpuShare& share, const Node& node) {
    double left = kWholeGpu * free_after(node, 0) - static_cast<double>(share.devices * size_on(share, node));
    for (const SharedGpu& gpu : node.shared_gpus) left += static_cast<double>(left_on(gpu, node));
    return static_cast<int>(kMaxScore * left / kWholeGpu /
                            std::max(to_double(gpus_in(node.allocatable)), 1.0));
  }

  static double fullness(const Shape& shape, const Node& node) {
    auto part_taken = [&](const Name& resource) {
      const auto taken = to_double(node.requested[resource] + shape.requests[resource]);
      return std::min(taken / std::max(static_cast<double>(node.allocatable[resource]), 1.0), 1.0);
    };
    return (part_taken(kCpu) + part_taken(kMemory)) / 2;
  }

  // The share of the free GPUs that would still have enough cpu and memory beside the pod.
  static double served_share(const Shape& shape, const Node& node, double free_gpu_share) {
    double served = 1;
    for (const Name* resource : {&kCpu, &kMemory}) {
      const auto allocatable = static_cast<double>(node.allocatable[*resource]);
      if (allocatable <= 0) continue;
      const auto left = to_double(node.free(*resource) - shape.requests[*resource]);
      served = std::min(served, left / (allocatable * free_gpu_share * kUsefulShare));
    }
    return std::max(served, 0.0);
  }

  Strategy strategy_;
};

}  // namespace muster
