// A share of a GPU, and the devices that pods share.
#pragma once

#include <cstdint>
#include <string_view>

#include "framework/resources.h"

namespace muster {

inline const Name& kSharedGpu = kGpuResources[0];
inline constexpr int64_t kWholeGpu = Quantity::kNanosPerUnit;
inline constexpr int32_t kMaxSharedGpus = 1024;  // On one node.

inline constexpr std::string_view kGpuDevicesAnnotation = "muster.scheduler/gpu-devices";
inline constexpr std::string_view kGpuGroupsAnnotation = "muster.scheduler/gpu-groups";
inline constexpr std::string_view kGpuIdsAnnotation = "muster.scheduler/gpu-ids";
inline constexpr std::string_view kReservedGpuLabel = "muster.scheduler/reserved-gpu";

// What a pod asks of each of `devices` GPUs: a fraction in billionths, or else memory.
struct GpuShare {
  int64_t fraction = 0;
  int64_t bytes = 0;
  int32_t devices = 0;  // 0 for a pod that shares nothing.
  // Each device needs a reservation pod of muster's. The Cluster fills it in.
  bool kept = false;

  bool operator==(const GpuShare&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const GpuShare& s) {
    return Hash::combine(std::move(hash), s.fraction, s.bytes, s.devices);
  }
};

// One of a node's shared devices. The number is muster's own: the device plugin decides which GPU it is.
struct GpuId {
  int32_t number = -1;
  Name group;  // If another scheduler began to share it. It has a number once muster adds a pod.

  bool is_same_device(const GpuId& other) const {
    return group == other.group && (!group.empty() || number == other.number);
  }

  bool operator==(const GpuId&) const = default;
};

// A device, and the sums of its sharers' GpuShares.
struct SharedGpu {
  GpuId id;
  int64_t fraction = 0;
  int64_t bytes = 0;
  bool lacks_keeper = false;  // Its reservation pod is yet to come, and counts as one of the node's pods.
  bool exposed = false;       // And containers use it, so the device plugin could give it to another pod.
};

}  // namespace muster
