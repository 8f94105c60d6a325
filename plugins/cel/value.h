// The values of CEL, cheap to copy. An error is a value too, because `&&` and `||` can discard one.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "framework/device_properties.h"
#include "plugins/cel/budget.h"

namespace muster::cel {

class Pattern;
struct Items;

// Valid UTF-8. Text that outlives the evaluation, such as the device's, needs no owner.
struct Text {
  std::string_view view;
  std::shared_ptr<const std::string> owner;
};

struct Error {
  Text message;
};
struct Type {
  std::string_view name;
};
struct List {
  std::shared_ptr<const Items> items;
};
struct Map {
  std::shared_ptr<const Items> items;
};
// Has one item or none.
struct Optional {
  std::shared_ptr<const Items> items;
};
using Version = std::shared_ptr<const Semver>;
using Regex = std::shared_ptr<const Pattern>;  // The literal argument of `matches`, compiled once.

struct Value {
  std::variant<std::monostate, bool, int64_t, uint64_t, double, Text, List, Map, Type, Optional, Quantity,
               Version, Regex, Error>
      data;

  template <typename T>
  const T* as() const {
    return std::get_if<T>(&data);
  }
};

// In the order of Value::data.
inline constexpr auto kTypeNames =
    std::to_array<std::string_view>({"null_type", "bool", "int", "uint", "double", "string", "list", "map",
                                     "type", "optional_type", "quantity", "semver", "string", "error"});

// So many of them, from the first, are names in the language.
inline constexpr size_t kNamedTypes = 10;

inline std::string_view type_name(const Value& value) { return kTypeNames[value.data.index()]; }

struct Items {
  std::vector<Value> values;
  std::vector<Value> keys;  // Of a map: one for each value.
  bool of_domains = false;  // A map in which every other key finds an empty map.
  int depth = 1;
};

// Null unless `value` is a list, a map or an optional.
inline const Items* items_of(const Value& value) {
  if (const auto* list = value.as<List>()) return list->items.get();
  if (const auto* map = value.as<Map>()) return map->items.get();
  if (const auto* optional = value.as<Optional>()) return optional->items.get();
  return nullptr;
}

inline Text own(std::string text) {
  auto owner = std::make_shared<const std::string>(std::move(text));
  return {*owner, owner};
}

inline Value error(std::string message) { return {Error{own(std::move(message))}}; }

// A List, a Map or an Optional.
template <typename Container>
Value make(Items items) {
  for (const Value& value : items.values) {
    if (const Items* inner = items_of(value)) items.depth = std::max(items.depth, inner->depth + 1);
  }
  if (items.depth > kMaxDepth) return error("a value nests more than " + std::to_string(kMaxDepth) + " deep");
  return {Container{std::make_shared<const Items>(std::move(items))}};
}

inline bool is_continuation_byte(char byte) { return (byte & 0xC0) == 0x80; }

inline int64_t count_characters(std::string_view text) {
  return std::ssize(text) - std::ranges::count_if(text, is_continuation_byte);
}

// A user's text, made fit for a short message of one line.
inline std::string quote(std::string_view text) {
  size_t kept = std::min<size_t>(text.size(), 64);
  while (kept > 0 && kept < text.size() && is_continuation_byte(text[kept])) --kept;
  std::string shown(text.substr(0, kept));
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  return "'" + shown + (kept < text.size() ? "...'" : "'");
}

}  // namespace muster::cel
