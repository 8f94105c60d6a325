#include "framework/labels.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include <absl/strings/numbers.h>

namespace muster {

Labels::Labels(std::initializer_list<std::pair<std::string_view, std::string_view>> entries) {
  for (const auto& [key, value] : entries) set(Name(key), Name(value));
}

Name Labels::value(const Name& key) const {
  const Name* found = find(key);
  return found != nullptr ? *found : Name();
}

void Labels::set(const Name& key, Name value) {
  const auto at = std::ranges::lower_bound(entries_, key, {}, &Entry::first);
  if (at != entries_.end() && at->first == key) {
    at->second = std::move(value);
  } else {
    entries_.emplace(at, key, std::move(value));
  }
}

bool Labels::includes(const Labels& other) const {
  return std::ranges::all_of(other.entries_, [&](const Entry& wanted) {
    const Name* found = find(wanted.first);
    return found != nullptr && *found == wanted.second;
  });
}

std::optional<Requirement::Operator> Requirement::parse_operator(std::string_view text) {
  constexpr std::array<std::string_view, 6> kSpellings = {"In",           "NotIn", "Exists",
                                                          "DoesNotExist", "Gt",    "Lt"};
  const auto* found = std::ranges::find(kSpellings, text);
  if (found == kSpellings.end()) return std::nullopt;
  return static_cast<Operator>(found - kSpellings.begin());
}

bool Requirement::accepts(const Name* value) const {
  switch (op) {
    case Operator::kIn:
      return value != nullptr && std::ranges::contains(values, *value);
    case Operator::kNotIn:
      return value == nullptr || !std::ranges::contains(values, *value);
    case Operator::kExists:
      return value != nullptr;
    case Operator::kDoesNotExist:
      return value == nullptr;
    case Operator::kGt:
    case Operator::kLt:
      break;
  }
  int64_t actual = 0;
  int64_t bound = 0;
  if (value == nullptr || values.size() != 1 || !absl::SimpleAtoi(value->text(), &actual) ||
      !absl::SimpleAtoi(values[0].text(), &bound)) {
    return false;
  }
  return op == Operator::kGt ? actual > bound : actual < bound;
}

bool Selector::matches(const Labels& labels) const {
  return std::ranges::all_of(requirements,
                             [&](const Requirement& r) { return r.accepts(labels.find(r.key)); });
}

bool NodeTerm::matches(const Name& node_name, const Labels& node_labels) const {
  if (labels.requirements.empty() && name.empty()) return false;
  return labels.matches(node_labels) &&
         std::ranges::all_of(name, [&](const Requirement& r) { return r.accepts(&node_name); });
}

bool NodeSelector::matches(const Name& node_name, const Labels& node_labels) const {
  return std::ranges::any_of(terms,
                             [&](const NodeTerm& term) { return term.matches(node_name, node_labels); });
}

}  // namespace muster
