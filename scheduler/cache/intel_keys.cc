#include "scheduler/cache/intel_keys.h"

#include <ranges>

#include "framework/gpu_ledger.h"
#include "scheduler/cache/keys.h"

namespace muster::cache {
namespace {

// A monitoring resource opens every card to a container, and takes nothing of any.
bool takes_from_cards(std::string_view resource) {
  return resource.starts_with(kIntelPrefix) && !resource.ends_with("_monitoring");
}

CardAmounts card_amounts_in(const wire::ResourceList& requests) {
  CardAmounts amounts{};
  for (size_t i = 0; i < amounts.size(); ++i) {
    if (const auto found = requests.find(kCardResources[i].str()); found != requests.end())
      amounts[i] = std::max<int64_t>(Quantity::parse(found->second.text).value_or(Quantity()).units(), 0);
  }
  return amounts;
}

bool has_shares(const CardAmounts& amounts) {
  return amounts[kMillicores] > 0 || amounts[kCardMemory] > 0 || amounts[kTiles] > 0;
}

ContainerCards cards_of(const wire::Container& container, const Keys& keys) {
  auto refuse = [&](std::string_view why) {
    keys.fail(absl::StrCat("container ", in_quotes(container.name), " ", why));
  };
  const CardAmounts total = card_amounts_in(container.resources.requests);
  const int64_t cards = std::min<int64_t>(std::max(total[kI915], total[kXe]), INT32_MAX);
  if (total[kI915] > 0 && total[kXe] > 0)
    refuse("requests both gpu.intel.com/i915 and gpu.intel.com/xe: keep one");
  if (cards == 0) {
    if (has_shares(total)) refuse("requests a share of no GPU: add gpu.intel.com/i915 or gpu.intel.com/xe");
    return {};
  }
  if (total[kTiles] % cards != 0) refuse("requests tiles that do not divide evenly over its GPUs");
  ContainerCards asked{static_cast<int32_t>(cards)};
  for (size_t i = 0; i < total.size(); ++i)
    asked.each[i] = total[i] / cards + (total[i] % cards != 0 ? 1 : 0);
  return asked;
}

std::vector<std::string_view> listed_in(const KeyValue& key) {
  std::vector<std::string_view> items = absl::StrSplit(key.text(), ',', absl::SkipWhitespace());
  for (std::string_view& item : items) item = absl::StripAsciiWhitespace(item);
  return items;
}

std::vector<int32_t> cards_listed_in(const KeyValue& key) {
  std::vector<int32_t> cards;
  for (const std::string_view item : listed_in(key)) {
    const std::optional<int32_t> card = number_after("card", absl::AsciiStrToLower(item));
    if (!card) key.refuse("write names of cards with commas between, such as card0,card2");
    cards.push_back(card.value_or(-1));
  }
  return cards;
}

void read_same_gpu(const KeyValue& key, const wire::PodSpec& spec, CardRequest& request) {
  for (const std::string_view name : listed_in(key)) {
    const auto index =
        std::ranges::find(spec.containers, name, &wire::Container::name) - spec.containers.begin();
    if (index == std::ssize(spec.containers) || request.containers[index].cards != 1) {
      key.refuse(absl::StrCat(in_quotes(name), " is no container that requests exactly one Intel GPU"));
    } else {
      request.containers[index].together = true;
    }
  }
  if (std::ranges::count_if(request.containers, &ContainerCards::together) < 2)
    key.refuse("name two or more containers, with commas between");
}

void refuse_the_unimplemented(const wire::PodSpec& spec, const Shape& shape, const Keys& keys) {
  for (const char* name : {"gas-allocate-xelink", "gas-allocate-single-numa"}) {
    if (const KeyValue key = keys.annotation(name)) keys.fail(unsupported(key.where(), "remove it"));
  }
  for (const Name& resource : shape.requests | std::views::keys) {
    if (takes_from_cards(resource.text()) && !std::ranges::contains(kCardResources, resource))
      keys.fail(unsupported(absl::StrCat("the request for ", resource), "remove it"));
  }
  auto is_sharing_sidecar = [](const wire::Container& container) {
    return container.is_sidecar() && has_shares(card_amounts_in(container.resources.requests));
  };
  if (std::ranges::any_of(spec.init_containers, is_sharing_sidecar) ||
      has_shares(card_amounts_in(spec.overhead)))
    keys.fail(unsupported("a share of an Intel GPU in a sidecar or in overhead",
                          "request it in an ordinary container"));
}

// From `card0,card1||card2` and `card0:gt0+gt1,card1:gt0||card2:gt1`. What is malformed is left out.
std::vector<CardGrant> granted(std::string_view cards, std::string_view tiles, const CardRequest& request) {
  const std::vector<std::string_view> cards_by_container = absl::StrSplit(cards, '|');
  std::vector<std::string_view> tiles_by_container = absl::StrSplit(tiles, '|');
  if (cards_by_container.size() != request.containers.size()) return {};
  tiles_by_container.resize(cards_by_container.size());
  std::vector<CardGrant> grants;
  for (int32_t container = 0; container < std::ssize(cards_by_container); ++container) {
    const auto first = std::ssize(grants);
    for (const std::string_view name : absl::StrSplit(cards_by_container[container], ',')) {
      const std::optional<int32_t> card = number_after("card", name);
      if (card && std::ssize(grants) - first < std::min(request.containers[container].cards, kMaxSharedGpus))
        grants.push_back({container, *card});
    }
    for (const std::string_view item : absl::StrSplit(tiles_by_container[container], ',')) {
      const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(item, ':');
      const auto grant = std::ranges::find(grants.begin() + first, grants.end(),
                                           number_after("card", parts.first).value_or(-1), &CardGrant::card);
      if (grant == grants.end()) continue;
      for (const std::string_view tile : absl::StrSplit(parts.second, '+')) grant->tiles |= tile_named(tile);
    }
  }
  return grants;
}

}  // namespace

void read_intel_keys(const wire::Pod& pod, Shape& shape, PodInfo& info) {
  if (std::ranges::none_of(shape.requests | std::views::keys, takes_from_cards, &Name::text)) return;
  CardRequest& request = shape.cards.emplace();
  const Keys keys(pod.metadata, request.fault);
  refuse_the_unimplemented(pod.spec, shape, keys);
  for (const wire::Container& container : pod.spec.containers)
    request.containers.push_back(cards_of(container, keys));
  if (const KeyValue allow = keys.annotation("gas-allow")) request.allowed = cards_listed_in(allow);
  request.denied = cards_listed_in(keys.annotation("gas-deny"));
  read_same_gpu(keys.annotation("gas-same-gpu"), pod.spec, request);
  const KeyValue tiles = keys.annotation(kTilesAnnotation);
  request.names_tiles = tiles && info.bound_node.empty();
  if (!info.bound_node.empty())
    info.cards = granted(keys.annotation(kCardsAnnotation).text(), tiles.text(), request);
}

}  // namespace muster::cache
