// Keeps and reads a node's ledger of shared GPUs. Whether a share fits is exact: fractions and bytes are
// summed apart, and compared without a division.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "framework/node.h"

namespace muster {

// Works out the ledger afresh from the node's pods, Intel's cards included. Each other device in it counts
// as one requested GPU.
void recount_shared_gpus(Node& node);

// From the label of NVIDIA's feature discovery. 0 without it.
int64_t gpu_memory_of(const NodeInfo& node);

// In billionths of one device, rounded down but never to 0. Where a device's memory is unknown, any is all of
// it.
int64_t size_on(const GpuShare& share, int64_t gpu_memory);
inline int64_t size_on(const GpuShare& share, const Node& node) { return size_on(share, node.gpu_memory); }
int64_t left_on(const SharedGpu& gpu, const Node& node);

// While it has, no other pod may take a GPU from the node's device plugin.
inline bool has_exposed_gpu(const Node& node) {
  return std::ranges::any_of(node.shared_gpus, &SharedGpu::exposed);
}

struct GpuOption {
  const SharedGpu* gpu = nullptr;  // Null for a device that is wholly free.
  int64_t left = kWholeGpu;        // Before the pod.
};

// The devices that have room for the share, tightest first. Of the free ones, no more than it asks for.
std::vector<GpuOption> gpu_options(const GpuShare& share, const Node& node);
// Gives each the lowest free number, unless it has one.
std::vector<GpuId> take_gpus(std::span<const GpuOption> chosen, const Node& node);

// How many pods with this share fit at most, with `freed` whole GPUs more.
int64_t shares_that_fit(const GpuShare& share, const Node& node, Int128 freed);

// Saturates.
void add_card_amounts(CardAmounts& total, const CardAmounts& more);
// 3 from `card` and `card3`.
std::optional<int32_t> number_after(std::string_view prefix, std::string_view text);
// The bit of a tile such as `gt1`, or 0.
uint64_t tile_named(std::string_view text);

}  // namespace muster
