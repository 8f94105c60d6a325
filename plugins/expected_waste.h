// How much of a node's free GPU the pods to come are expected to leave unused, less what the node is worth to
// pods that few others suit. Only differences mean anything. docs/gpu-packing.md explains each term.
#pragma once

#include <algorithm>
#include <cmath>

#include "framework/demand.h"
#include "framework/gpu_ledger.h"

namespace muster {

// What is free on one node, with or without a pod.
class Leftover {
 public:
  Leftover(const Demand& demand, const Node& node)
      : demand_(demand),
        terms_(demand.terms(node)),
        cpu_(std::max(to_double(node.free(kCpu)), 0.0)),
        memory_(std::max(to_double(node.free(kMemory)), 0.0)) {
    count(kMilliGpus, std::max(to_double(gpus_in(node.allocatable) - gpus_in(node.requested)), 0.0));
    for (const SharedGpu& gpu : node.shared_gpus) count(in_milli_gpus(left_on(gpu, node)), 1);
  }

  bool has_gpu() const { return gpu_ > 0; }

  void take(const Resources& requests) {
    cpu_ = std::max(cpu_ - static_cast<double>(requests[kCpu]), 0.0);
    memory_ = std::max(memory_ - static_cast<double>(requests[kMemory]), 0.0);
    count(kMilliGpus, -std::min(to_double(gpus_in(requests)), whole_));
  }
  void take(const GpuOption& device, int64_t size) {
    count(in_milli_gpus(device.left), -1);
    count(in_milli_gpus(std::max<int64_t>(device.left - size, 0)), 1);
  }

  // In thousandths of a GPU.
  double waste() const {
    const double fillable = std::max(filling_.gpu, 0.0);
    // The pods that come will need more or less than their mean, so a shortage begins to count early.
    const double variance = kSpread * kSpread * kMilliGpus * fillable;
    auto stranded = [&](double shortage) {
      return (shortage + std::sqrt(shortage * shortage + variance)) / 2;
    };
    const double spare_cpu = cpu_ - filling_.cpu;
    return (gpu_ - fillable) + stranded(-spare_cpu / demand_.cpu_per_gpu()) +
           stranded(fillable - memory_ / demand_.memory_per_gpu()) +
           kMisfit * fillable * demand_.too_large_for(cpu_) + kUnusedCpu * demand_.unused_of(spare_cpu) -
           kPrice * terms_.price * gpu_ - worth_to_large_pods();
  }

 private:
  static constexpr double kSpread = 0.2;
  static constexpr double kMisfit = 0.8;
  static constexpr double kUnusedCpu = 0.015;
  static constexpr double kPrice = 1.5;
  static constexpr double kRoom = 0.1;
  static constexpr double kNearRoom = 100;

  void count(int room, double devices) {
    gpu_ += devices * room;
    if (room == kMilliGpus) whole_ += devices;
    filling_.gpu += devices * demand_.filling(room).gpu;
    filling_.cpu += devices * demand_.filling(room).cpu;
  }

  // Where pods end, a node that nearly has room for a large pod will soon have it, if it is left alone.
  double worth_to_large_pods() const {
    double worth = 0;
    uint32_t suited = terms_.large_pods;
    for (const Demand::LargePod* pod = demand_.large_pods().data(); suited != 0; ++pod, suited >>= 1) {
      if ((suited & 1) == 0) continue;
      auto part = [](double free, double needed) { return free >= needed ? 1 : free / needed; };
      const double nearness =
          std::min({part(whole_, pod->gpus), part(cpu_, pod->cpu), part(memory_, pod->memory)});
      const double places = nearness < 1 ? 0 : std::floor(whole_ / pod->gpus);
      worth +=
          pod->scarcity * pod->gpus * (kRoom * places + kNearRoom * demand_.turnover() * nearness * nearness);
    }
    return kMilliGpus * worth;
  }

  const Demand& demand_;
  const Demand::NodeTerms& terms_;
  double cpu_;
  double memory_;
  double gpu_ = 0;
  double whole_ = 0;  // Devices.
  Demand::Filling filling_;
};

}  // namespace muster
