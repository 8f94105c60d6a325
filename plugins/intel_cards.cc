#include "plugins/intel_cards.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "framework/gpu_ledger.h"

namespace muster {
namespace {

// A value too long for one label goes on in KEY2, KEY3 and so on, each behind a Z.
std::string continued_label(const NodeInfo& node, std::string_view key) {
  std::string whole = node.labels.value(Name(key)).str();
  for (int part = 2; const Name* more = node.labels.find(Name(absl::StrCat(key, part))); ++part)
    whole += absl::StripPrefix(more->text(), "Z");
  return whole;
}

std::vector<int32_t> dotted_numbers(std::string_view list, std::string_view prefix) {
  std::vector<int32_t> numbers;
  for (const std::string_view item : absl::StrSplit(list, '.')) {
    if (const std::optional<int32_t> number = number_after(prefix, item)) numbers.push_back(*number);
  }
  std::ranges::sort(numbers);
  numbers.erase(std::ranges::unique(numbers).begin(), numbers.end());
  return numbers;
}

std::vector<int32_t> pci_group_of(int32_t card, const NodeInfo& node) {
  const std::string groups = continued_label(node, "gpu.intel.com/pci-groups");
  for (const std::string_view group : absl::StrSplit(groups, '_')) {
    if (std::vector<int32_t> cards = dotted_numbers(group, ""); std::ranges::contains(cards, card))
      return cards;
  }
  return {card};
}

// `key` is what follows the policy's prefix.
void obey_label(std::string_view key, std::string_view value, const NodeInfo& node,
                std::vector<IntelCard>& cards) {
  IntelCard absent;
  auto card = [&](std::optional<int32_t> number) -> IntelCard& {
    const auto found = std::ranges::find(cards, number.value_or(-1), &IntelCard::number);
    return found != cards.end() ? *found : absent;
  };
  if (const std::optional<int32_t> number = number_after("gas-disable-card", key)) {
    for (const int32_t each : value == "PCI_GROUP" ? pci_group_of(*number, node) : std::vector{*number})
      card(each).disabled = true;
  } else if (absl::ConsumePrefix(&key, "gas-tile-disable-") ||
             absl::ConsumePrefix(&key, "gas-tile-deschedule-")) {
    const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(key, '_');
    card(number_after("card", parts.first)).disabled_tiles |= tile_named(parts.second);
  } else if (absl::ConsumePrefix(&key, "gas-tile-preferred-")) {
    card(number_after("card", key)).preferred_tiles |= tile_named(value);
  } else if (key == "gas-prefer-gpu") {
    std::ranges::stable_partition(
        cards, [&](const IntelCard& c) { return c.number == number_after("card", value); });
  }
}

}  // namespace

std::vector<IntelCard> intel_cards_of(const NodeInfo& node) {
  std::vector<int32_t> numbers = dotted_numbers(continued_label(node, "gpu.intel.com/gpu-numbers"), "");
  if (numbers.empty()) numbers = dotted_numbers(continued_label(node, "gpu.intel.com/cards"), "card");
  std::vector<IntelCard> cards;
  cards.reserve(numbers.size());
  for (const int32_t number : numbers) cards.push_back({number});
  for (const auto& [key, value] : node.labels) {
    if (key.text().starts_with("telemetry.aware.scheduling."))
      obey_label(key.text().substr(key.text().find('/') + 1), value.text(), node, cards);
  }
  return cards;
}

}  // namespace muster
