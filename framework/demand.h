// What the pods to come are expected to ask for, as tables that are quick to read. GPUs are counted in
// thousandths of a device, cpu in millicores and memory in bytes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "framework/node_table.h"
#include "framework/shape.h"

namespace muster {

inline constexpr int kMilliGpus = 1000;  // In one device.

inline bool wants_gpus(const Shape& shape) { return shape.share.devices > 0 || gpus_in(shape.requests) > 0; }
inline int in_milli_gpus(int64_t billionths) {
  return static_cast<int>(billionths / (kWholeGpu / kMilliGpus));
}

// How many pods of one shape were seen. Older ones count for less.
struct Sighting {
  std::shared_ptr<const Shape> shape;
  double pods = 0;
};

class Demand {
 public:
  // What is expected to go into a device with some room left, and the cpu that it will bring.
  struct Filling {
    double gpu = 0;
    double cpu = 0;
  };
  // A shape that needs several whole GPUs on one node.
  struct LargePod {
    double gpus = 0;  // Devices.
    double cpu = 0;
    double memory = 0;
    double scarcity = 0;  // Its part of all demand, over its part of the cluster.
  };
  struct NodeTerms {
    double price = 0;         // How much its GPUs are wanted by pods that few nodes suit.
    uint32_t large_pods = 0;  // A bit for each of large_pods() that the empty node would take.
  };

  // Knows nothing.
  Demand() = default;
  // Each list has the commonest shape first. `turnover` is from 0, if no pod ever ends, to 1.
  Demand(std::span<const Sighting> with_gpus, std::span<const Sighting> without, double turnover,
         const NodeTable& nodes);

  // Must hear of each node that is added or changed.
  void note(const Node& node);

  // Whether the pods seen are enough, and varied enough, to go by. Nothing below may be read until then.
  bool ready() const { return !fillings_.empty(); }
  double gpu_pods() const { return gpu_pods_; }
  double turnover() const { return turnover_; }
  const Filling& filling(int room) const { return fillings_[room]; }
  double cpu_per_gpu() const { return cpu_per_gpu_; }
  double memory_per_gpu() const { return memory_per_gpu_; }
  // The share of GPU pods that ask for more cpu than this.
  double too_large_for(double cpu) const { return too_large_[cpu_index(cpu)]; }
  // The part of this much cpu that pods without GPUs are expected to leave.
  double unused_of(double cpu) const { return unused_cpu_[cpu_index(cpu)]; }
  std::span<const LargePod> large_pods() const { return large_pods_; }
  const NodeTerms& terms(const Node& node) const { return terms_[node.id]; }

 private:
  class Survey;

  static constexpr int kCpuSteps = 512;  // In the largest node with GPUs.

  // The nodes that a shape's selectors, tolerations and make of GPU allow.
  struct Reach {
    std::shared_ptr<const Shape> shape;  // Null for all nodes.
    double price = 0;
  };

  size_t cpu_index(double cpu) const {
    return static_cast<size_t>(std::clamp<double>(cpu / cpu_step_, 0, kCpuSteps));
  }
  void tabulate_cpu_pods(std::span<const Sighting> without);
  // `reaches` has a bit for each that includes the node.
  NodeTerms terms_of(const Node& node, uint64_t reaches) const;
  uint64_t reaches_of(const Node& node) const;

  double gpu_pods_ = 0;
  double turnover_ = 0;
  double cpu_per_gpu_ = 0;
  double memory_per_gpu_ = 0;
  double cpu_step_ = 1;
  std::vector<Filling> fillings_;
  std::vector<double> too_large_;
  std::vector<double> unused_cpu_;
  std::vector<Reach> reaches_;
  std::vector<LargePod> large_pods_;
  std::vector<size_t> large_reaches_;  // Of each large pod.
  std::vector<NodeTerms> terms_;       // By NodeId.
};

}  // namespace muster
