// Intel's GPUs, which pods share card by card: what a pod asks of them, and what it is given.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/name.h"

namespace muster {

inline constexpr std::string_view kIntelPrefix = "gpu.intel.com/";
inline constexpr std::string_view kCardsAnnotation = "gas-container-cards";
inline constexpr std::string_view kTilesAnnotation = "gas-container-tiles";
inline constexpr int kMaxTiles = 64;  // On one card.

// The first two count containers, each under its own driver. The others are shares.
enum CardResource { kI915, kXe, kMillicores, kCardMemory, kTiles, kCardResourceCount };
inline const std::array<Name, kCardResourceCount> kCardResources = {
    Name("gpu.intel.com/i915"), Name("gpu.intel.com/xe"), Name("gpu.intel.com/millicores"),
    Name("gpu.intel.com/memory.max"), Name("gpu.intel.com/tiles")};
using CardAmounts = std::array<int64_t, kCardResourceCount>;

struct ContainerCards {
  int32_t cards = 0;
  CardAmounts each{};
  bool together = false;  // On one card with the others that are.

  bool operator==(const ContainerCards&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const ContainerCards& c) {
    return Hash::combine(std::move(hash), c.cards, c.each, c.together);
  }
};

struct CardRequest {
  std::vector<ContainerCards> containers;  // All of the pod's, in order.
  std::optional<std::vector<int32_t>> allowed;
  std::vector<int32_t> denied;
  bool names_tiles = false;  // It waits, and came with kTilesAnnotation.
  std::string fault;         // Why it cannot be fitted to cards.

  bool operator==(const CardRequest&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const CardRequest& r) {
    return Hash::combine(std::move(hash), r.containers, r.allowed, r.denied);
  }
};

// One card of one container.
struct CardGrant {
  int32_t container = 0;
  int32_t card = 0;
  uint64_t tiles = 0;  // A bit for each.

  bool operator==(const CardGrant&) const = default;
};

// A card in a node's ledger, and the sums of what its containers ask of it.
struct SharedCard {
  // Stands for containers that were bound with no card named. Their shares count on every card.
  static constexpr int32_t kUnknown = -1;

  int32_t card = 0;
  CardAmounts used{};
  uint64_t tiles = 0;
};

}  // namespace muster
