// A pod that asks for a share of a GPU needs one device with that much left, and is told which it got. With
// sharing switched off it waits, and pods that already share still count.
#pragma once

#include <ranges>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "framework/gpu_ledger.h"
#include "framework/plugin.h"

namespace muster {

struct GpuSharing final : Filter, Admit, Reserve {
  Verdict check(const Shape& shape, const Node& node) const override {
    const GpuShare& share = shape.share;
    if (share.devices == 0) return Verdict::fits();
    if (node.allocatable[kSharedGpu] < share.devices) return Verdict::never("Insufficient nvidia.com/gpu");
    if (share.bytes > node.gpu_memory) {
      return Verdict::never(node.gpu_memory == 0 ? "node(s) had no label nvidia.com/gpu.memory"
                                                 : "node(s) had GPUs with too little memory");
    }
    if (std::ssize(gpu_options(share, node)) >= share.devices) return Verdict::fits();
    return Verdict::not_now("Insufficient share of nvidia.com/gpu");
  }

  // A change to the policy wakes every gang, so there is no Topic to read.
  std::optional<Wait> admit(const Cluster& cluster, std::span<Pod* const> pods,
                            Topics& /*read*/) const override {
    for (const Pod* pod : pods) {
      if (pod->shape->share.devices == 0) continue;
      if (cluster.policy().gpu_sharing.mode == GpuSharingPolicy::Mode::kOff) {
        return Wait{
            Wait::Reason::kInvalidRequest,
            "the pod asks for a share of a GPU, and sharing is off: name the plugin GpuSharing in muster's "
            "config, or remove gpu-fraction or gpu-memory and request whole GPUs."};
      }
      if (pod->shape->share.kept && !pod->has_device_reference) {
        return Wait{
            Wait::Reason::kInvalidRequest,
            absl::StrCat(
                "no container would be given the shared GPU. Create the pod again with this env entry: "
                "{name: NVIDIA_VISIBLE_DEVICES, valueFrom: {fieldRef: {fieldPath: \"metadata.annotations['",
                kGpuIdsAnnotation, "']\"}}}")};
      }
    }
    return std::nullopt;
  }

  void reserve(const Cluster& /*cluster*/, const Pod& pod, const Node& node,
               Reservation& reservation) const override {
    const GpuShare& share = pod.shape->share;
    if (share.devices == 0) return;
    if (reservation.gpus.empty()) {
      const std::vector<GpuOption> options = gpu_options(share, node);
      reservation.gpus = take_gpus(std::span(options).first(share.devices), node);
    }
    reservation.keeps_gpus = share.kept;
    auto write = [&](std::string_view key, auto part) {
      reservation.annotations[std::string(key)] =
          absl::StrJoin(reservation.gpus | std::views::transform(part), ",");
    };
    write(kGpuDevicesAnnotation, &GpuId::number);
    // A value that the pod came with would move it to another device, so that is overwritten too.
    if (pod.names_gpu_groups || !std::ranges::all_of(reservation.gpus, &Name::empty, &GpuId::group))
      write(kGpuGroupsAnnotation, &GpuId::group);
  }
};

}  // namespace muster
