// A pod that asks for a share of a GPU needs one device with that much left, and is told which it got. With
// sharing switched off it waits, and pods that already share still count.
#pragma once

#include <ranges>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "framework/gpu_ledger.h"
#include "framework/plugin.h"

namespace muster {

struct GpuSharing final : Filter, ClusterFilter, Admit, Reserve {
  bool reads_only_state(const Shape& shape) const override { return shape.share.devices == 0; }

  Verdict check(const Shape& shape, const Node& node) const override {
    const GpuShare& share = shape.share;
    if (share.devices == 0) {
      if (!has_exposed_gpu(node) || shape.requests[kSharedGpu] == 0) return Verdict::fits();
      return Verdict::not_now("node(s) had a shared GPU that has lost its reservation pod");
    }
    if (is_time_sliced(node)) return Verdict::never("node(s) had GPUs that the device plugin shares already");
    if (node.allocatable[kSharedGpu] < share.devices) return Verdict::never("Insufficient nvidia.com/gpu");
    if (share.bytes > node.gpu_memory) {
      return Verdict::never(node.gpu_memory == 0 ? "node(s) had no label nvidia.com/gpu.memory"
                                                 : "node(s) had GPUs with too little memory");
    }
    if (std::ssize(gpu_options(share, node)) >= share.devices) return Verdict::fits();
    return Verdict::not_now("Insufficient share of nvidia.com/gpu");
  }

  // A share of memory is a larger part of a smaller GPU, so it may be within its queue's bounds only on some.
  NodeTest prepare(const Cluster& cluster, const Pod& pod, Topics& read) const override {
    const GpuShare share = pod.shape->share;
    if (share.bytes == 0) return nullptr;
    std::vector<std::pair<PoolId, Exact>> rooms;
    for (const Queue* queue = pod.queue; queue != nullptr; queue = queue->above) {
      for (PoolId pool = 0; pool <= queue->accounts.size(); ++pool) {
        auto bound = [&](const Resources& most, Exact unheeded) {
          if (!most.lists(kSharedGpu)) return;
          read.add(queue->changed);
          rooms.emplace_back(
              pool,
              most[kSharedGpu] - std::max<Exact>(cluster.use_of(*queue, pool, kSharedGpu) - unheeded, 0));
        };
        bound(queue->limit_in(pool), 0);
        if (!pod.preemptible && queue == pod.queue)
          bound(queue->quota_in(pool), queue->books(pool).reserved[kSharedGpu]);
      }
    }
    if (rooms.empty()) return nullptr;
    return [share, rooms = std::move(rooms)](const Node& node) {
      const Exact size = Exact::billionths(size_on(share, node)) * share.devices;
      auto is_passed = [&](const auto& room) {
        return node.pools.contains(room.first) && size > room.second;
      };
      if (std::ranges::none_of(rooms, is_passed)) return Verdict::fits();
      return Verdict::not_now("node(s) had GPUs of which the share would pass the queue's limit or quota");
    };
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

  // Such a node offers each GPU several times over, and each time with all of its memory.
  static bool is_time_sliced(const Node& node) {
    static const Name kReplicas("nvidia.com/gpu.replicas");
    const Name* replicas = node.labels.find(kReplicas);
    return replicas != nullptr && replicas->text() != "1" && replicas->text() != "0";
  }
};

}  // namespace muster
