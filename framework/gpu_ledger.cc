#include "framework/gpu_ledger.h"

#include <algorithm>

#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include "framework/pod.h"

namespace muster {
namespace {

// No GPU has this much, and it keeps sums and products far from overflow.
constexpr int64_t kMostGpuBytes = int64_t{1} << 50;

// How many more of `share` the device takes.
int64_t copies_on(const SharedGpu& gpu, const GpuShare& share, const Node& node) {
  if (node.gpu_memory == 0 && (gpu.bytes > 0 || share.bytes > 0)) return 0;
  const Int128 memory = std::max<int64_t>(node.gpu_memory, 1);
  auto size = [&](int64_t fraction, int64_t bytes) { return fraction * memory + Int128{bytes} * kWholeGpu; };
  const Int128 left = size(kWholeGpu - gpu.fraction, -gpu.bytes);
  const Int128 wanted = std::max<Int128>(size(share.fraction, share.bytes), 1);
  return left < wanted ? 0 : static_cast<int64_t>(std::min<Int128>(left / wanted, INT32_MAX));
}

// Only KAI's reservation pod holds a device of KAI's, and that goes with the last of KAI's own sharers.
bool is_open(const SharedGpu& gpu, const GpuShare& share, const Node& node) {
  return gpu.id.number < node.allocatable[kSharedGpu] && (gpu.id.group.empty() || !share.kept);
}

void enter_share(Node& node, const GpuId& id, const Pod& pod) {
  const GpuShare& share = pod.shape->share;
  auto gpu =
      std::ranges::find_if(node.shared_gpus, [&](const SharedGpu& g) { return g.id.is_same_device(id); });
  if (gpu == node.shared_gpus.end()) gpu = node.shared_gpus.emplace(gpu, id);
  gpu->id.number = std::max(gpu->id.number, id.number);
  gpu->fraction += share.fraction;
  gpu->bytes = std::min(gpu->bytes + std::min(share.bytes, kMostGpuBytes), kMostGpuBytes);
  auto keeps_it = [&](const Pod* other) { return other->keeps_gpu && other->gpus.front() == id; };
  gpu->lacks_keeper = share.kept && id.group.empty() && std::ranges::none_of(node.pods, keeps_it);
  gpu->exposed = gpu->exposed || (gpu->lacks_keeper && pod.has_gpu_ids);
}

void enter_cards(Node& node, const Pod& pod, const CardRequest& request) {
  auto entry = [&](int32_t card) -> SharedCard& {
    const auto found = std::ranges::find(node.shared_cards, card, &SharedCard::card);
    return found != node.shared_cards.end() ? *found : node.shared_cards.emplace_back(card);
  };
  for (int32_t index = 0; index < std::ssize(request.containers); ++index) {
    ContainerCards unplaced = request.containers[index];
    for (const CardGrant& grant : pod.held_cards()) {
      if (grant.container != index) continue;
      add_card_amounts(entry(grant.card).used, unplaced.each);
      entry(grant.card).tiles |= grant.tiles;
      --unplaced.cards;
    }
    unplaced.each[kI915] = unplaced.each[kXe] = 0;  // The node's totals bound these.
    if (unplaced.cards > 0) add_card_amounts(entry(SharedCard::kUnknown).used, unplaced.each);
  }
}

Resources taken_by_ledger(const Node& node) {
  return {{kSharedGpu, std::ssize(node.shared_gpus)},
          {kPods, std::ranges::count_if(node.shared_gpus, &SharedGpu::lacks_keeper)}};
}

}  // namespace

void recount_shared_gpus(Node& node) {
  node.requested.add(taken_by_ledger(node), -1);
  node.shared_gpus.clear();
  node.shared_cards.clear();
  for (const Pod* pod : node.pods) {
    if (const auto& request = pod->shape->cards) enter_cards(node, *pod, *request);
    if (pod->shape->share.devices == 0 || pod->goes_with_sharers) continue;
    for (const GpuId& id : pod->held_gpus()) enter_share(node, id, *pod);
  }
  std::ranges::sort(node.shared_gpus, {},
                    [](const SharedGpu& g) { return std::tie(g.id.number, g.id.group); });
  node.requested.add(taken_by_ledger(node));
}

int64_t gpu_memory_of(const NodeInfo& node) {
  static const Name kLabel("nvidia.com/gpu.memory");
  const Name* text = node.labels.find(kLabel);
  int64_t number = 0;
  if (text == nullptr || !absl::SimpleAtoi(text->text(), &number) || number <= 0 || number >= kMostGpuBytes)
    return 0;
  // Some versions write bytes rather than MiB.
  return number >= 16 * kMebibyte ? number : number * kMebibyte;
}

int64_t size_on(const GpuShare& share, int64_t gpu_memory) {
  if (share.bytes == 0) return share.fraction;
  if (share.bytes >= gpu_memory) return kWholeGpu;
  return share.fraction +
         std::max<int64_t>(static_cast<int64_t>(Int128{share.bytes} * kWholeGpu / gpu_memory), 1);
}

int64_t left_on(const SharedGpu& gpu, const Node& node) {
  return std::max<int64_t>(kWholeGpu - size_on({gpu.fraction, gpu.bytes}, node), 0);
}

std::vector<GpuOption> gpu_options(const GpuShare& share, const Node& node) {
  std::vector<GpuOption> options;
  const Int128 free = node.free(kSharedGpu);
  // Then a GPU has been lost, or a device in the ledger is only promised, and nothing says which.
  if (free < 0) return options;
  for (const SharedGpu& gpu : node.shared_gpus) {
    if (is_open(gpu, share, node) && copies_on(gpu, share, node) > 0)
      options.emplace_back(&gpu, left_on(gpu, node));
  }
  std::ranges::stable_sort(options, {}, &GpuOption::left);
  Int128 fresh = std::min<Int128>({free, share.devices, kMaxSharedGpus - std::ssize(node.shared_gpus)});
  if (share.kept) fresh = std::min(fresh, node.free(kPods) - 1);
  if (fresh > 0 && !has_exposed_gpu(node) && copies_on({}, share, node) > 0)
    options.resize(options.size() + static_cast<size_t>(fresh));
  return options;
}

std::vector<GpuId> take_gpus(std::span<const GpuOption> chosen, const Node& node) {
  std::vector<GpuId> ids;
  int32_t next = 0;
  for (const GpuOption& option : chosen) {
    GpuId& id = ids.emplace_back(option.gpu != nullptr ? option.gpu->id : GpuId());
    if (id.number >= 0) continue;
    while (std::ranges::contains(node.shared_gpus, next, [](const SharedGpu& gpu) { return gpu.id.number; }))
      ++next;
    id.number = next++;
  }
  std::ranges::sort(ids, {}, &GpuId::number);
  return ids;
}

int64_t shares_that_fit(const GpuShare& share, const Node& node, Int128 freed) {
  const Int128 whole = std::min<Int128>(node.free(kSharedGpu) + freed, kMaxSharedGpus);
  if (whole < 0) return 0;
  int64_t copies = static_cast<int64_t>(whole) * copies_on({}, share, node);
  for (const SharedGpu& gpu : node.shared_gpus)
    copies += is_open(gpu, share, node) ? copies_on(gpu, share, node) : 0;
  return copies / share.devices;
}

void add_card_amounts(CardAmounts& total, const CardAmounts& more) {
  for (size_t i = 0; i < total.size(); ++i) total[i] += std::min(more[i], kUncountable - total[i]);
}

std::optional<int32_t> number_after(std::string_view prefix, std::string_view text) {
  int32_t number = 0;
  const bool valid = absl::ConsumePrefix(&text, prefix) && absl::SimpleAtoi(text, &number) && number >= 0;
  return valid ? std::optional(number) : std::nullopt;
}

uint64_t tile_named(std::string_view text) {
  const int32_t tile = number_after("gt", text).value_or(kMaxTiles);
  return tile < kMaxTiles ? uint64_t{1} << tile : 0;
}

}  // namespace muster
