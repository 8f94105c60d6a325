#include "plugins/intel_gpus.h"

#include <bit>
#include <ranges>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "framework/gpu_ledger.h"
#include "plugins/intel_cards.h"

namespace muster {
namespace {

// Gives each container the first cards that have room, as Intel's own scheduler does.
class CardFitter {
 public:
  CardFitter(const CardRequest& request, const Node& node, std::span<const IntelCard> cards,
             std::span<const SharedCard> ledger)
      : request_(request) {
    CardAmounts capacity{};
    for (size_t i = 0; i < capacity.size(); ++i)
      capacity[i] = node.allocatable[kCardResources[i]] / std::ssize(cards);
    const uint64_t all_tiles =
        capacity[kTiles] >= kMaxTiles ? ~uint64_t{0} : (uint64_t{1} << capacity[kTiles]) - 1;
    for (const IntelCard& card : cards) {
      if (card.disabled || std::ranges::contains(request.denied, card.number) ||
          (request.allowed && !std::ranges::contains(*request.allowed, card.number)))
        continue;
      Room& room = rooms_.emplace_back(card, capacity, all_tiles & ~card.disabled_tiles);
      for (const SharedCard& shared : ledger) {
        if (shared.card != card.number && shared.card != SharedCard::kUnknown) continue;
        for (size_t i = 0; i < capacity.size(); ++i)
          room.left[i] = std::max<int64_t>(room.left[i] - shared.used[i], 0);
        room.free_tiles &= ~shared.tiles;
      }
      room.left[kTiles] = std::min<int64_t>(room.left[kTiles], std::popcount(room.free_tiles));
    }
  }

  // By container. Null if the pod does not fit.
  std::optional<std::vector<CardGrant>> fit() && {
    std::vector<int32_t> together;
    for (const auto& [index, container] : std::views::enumerate(request_.containers)) {
      if (container.together) together.push_back(static_cast<int32_t>(index));
    }
    if (!together.empty() && !grant(together, 1)) return std::nullopt;
    for (const auto& [index, container] : std::views::enumerate(request_.containers)) {
      if (!container.together && !grant(std::array{static_cast<int32_t>(index)}, container.cards))
        return std::nullopt;
    }
    std::ranges::stable_sort(grants_, {}, &CardGrant::container);
    return std::move(grants_);
  }

 private:
  struct Room {
    IntelCard card;
    CardAmounts left;
    uint64_t free_tiles;
  };

  // Finds `count` cards that each take all of `containers`.
  bool grant(std::span<const int32_t> containers, int32_t count) {
    CardAmounts wanted{};
    for (const int32_t container : containers) add_card_amounts(wanted, request_.containers[container].each);
    for (Room& room : rooms_) {
      if (count == 0 || !std::ranges::equal(wanted, room.left, std::less_equal())) continue;
      --count;
      std::ranges::transform(room.left, wanted, room.left.begin(), std::minus());
      for (const int32_t container : containers)
        grants_.push_back(
            {container, room.card.number, take_tiles(room, request_.containers[container].each[kTiles])});
    }
    return count == 0;
  }

  static uint64_t take_tiles(Room& room, int64_t count) {
    uint64_t taken = 0;
    for (; count > 0; --count) {
      const uint64_t preferred = room.free_tiles & room.card.preferred_tiles;
      const uint64_t tile = uint64_t{1} << std::countr_zero(preferred != 0 ? preferred : room.free_tiles);
      room.free_tiles &= ~tile;
      taken |= tile;
    }
    return taken;
  }

  const CardRequest& request_;
  std::vector<Room> rooms_;
  std::vector<CardGrant> grants_;
};

bool needs_cards(const Shape& shape) {
  return shape.cards &&
         std::ranges::any_of(shape.cards->containers, [](const ContainerCards& c) { return c.cards > 0; });
}

// `card0:gt0+gt1`, or nothing without tiles.
std::string tiles_text(const CardGrant& grant) {
  std::string text;
  for (uint64_t rest = grant.tiles; rest != 0; rest &= rest - 1)
    absl::StrAppend(&text, text.empty() ? absl::StrCat("card", grant.card, ":") : "+", "gt",
                    std::countr_zero(rest));
  return text;
}

}  // namespace

Verdict IntelGpus::check(const Shape& shape, const Node& node) const {
  if (!needs_cards(shape)) return Verdict::fits();
  const std::vector<IntelCard> cards = intel_cards_of(node);
  if (cards.empty()) return Verdict::never("node(s) had no label gpu.intel.com/gpu-numbers");
  if (CardFitter(*shape.cards, node, cards, node.shared_cards).fit()) return Verdict::fits();
  if (CardFitter(*shape.cards, node, cards, {}).fit())
    return Verdict::not_now("node(s) had too little room on their Intel GPU cards");
  return Verdict::never("node(s) had too few Intel GPU cards that are enabled, allowed and large enough");
}

std::optional<Wait> IntelGpus::admit(const Cluster& /*cluster*/, std::span<Pod* const> pods,
                                     Topics& /*read*/) const {
  for (const Pod* pod : pods) {
    if (const auto& request = pod->shape->cards; request && !request->fault.empty())
      return Wait{Wait::Reason::kInvalidRequest, request->fault};
  }
  return std::nullopt;
}

void IntelGpus::reserve(const Cluster& /*cluster*/, const Pod& pod, const Node& node,
                        Reservation& reservation) const {
  if (!needs_cards(*pod.shape)) return;
  const CardRequest& request = *pod.shape->cards;
  reservation.cards = CardFitter(request, node, intel_cards_of(node), node.shared_cards).fit().value();
  std::vector<std::string> cards(request.containers.size());
  std::vector<std::string> tiles(request.containers.size());
  auto append = [](std::string& list, std::string_view item) {
    absl::StrAppend(&list, list.empty() ? "" : ",", item);
  };
  for (const CardGrant& grant : reservation.cards) {
    append(cards[grant.container], absl::StrCat("card", grant.card));
    append(tiles[grant.container], tiles_text(grant));
  }
  reservation.annotations[std::string(kCardsAnnotation)] = absl::StrJoin(cards, "|");
  // A value that the pod came with would give it others' tiles, so that is overwritten too.
  if (std::string text = absl::StrJoin(tiles, "|"); !text.empty() || request.names_tiles)
    reservation.annotations[std::string(kTilesAnnotation)] = std::move(text);
}

std::optional<Wait> WholeIntelGpus::admit(const Cluster& cluster, std::span<Pod* const> pods,
                                          Topics& /*read*/) const {
  for (const Pod* pod : pods) {
    if (!pod->shape->cards) continue;
    const Resources& requests = pod->shape->requests;
    auto is_requested = [&](const Name& resource) { return requests.lists(resource); };
    auto sees_to_it = [&](const ExtenderSpec& extender) {
      return extender.binds && extender.manages(requests);
    };
    const auto* share =
        std::ranges::find_if(kCardResources.begin() + kMillicores, kCardResources.end(), is_requested);
    if (share == kCardResources.end() || std::ranges::any_of(cluster.policy().extenders, sees_to_it))
      continue;
    return Wait{
        Wait::Reason::kInvalidRequest,
        absl::StrCat(
            "the pod requests ", *share,
            ", a share of an Intel GPU: set intelGpus: true in muster's config, or request whole GPUs.")};
  }
  return std::nullopt;
}

}  // namespace muster
