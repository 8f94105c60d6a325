// Equality, order, arithmetic, indexing and conversion.
#pragma once

#include <charconv>
#include <cmath>
#include <compare>
#include <limits>
#include <optional>

#include <absl/strings/str_cat.h>

#include "plugins/cel/functions.h"

namespace muster::cel {

inline std::optional<Int128> whole_number(const Value& value) {
  if (const auto* number = value.as<int64_t>()) return *number;
  if (const auto* number = value.as<uint64_t>()) return *number;
  return std::nullopt;
}

inline std::optional<double> real_number(const Value& value) {
  if (const auto* number = value.as<double>()) return *number;
  return whole_number(value).transform([](Int128 number) { return static_cast<double>(number); });
}

// Null unless both are numbers, strings or bools.
inline std::optional<std::partial_ordering> order(const Value& a, const Value& b) {
  if (a.as<Text>() && b.as<Text>()) return a.as<Text>()->view <=> b.as<Text>()->view;
  if (a.as<bool>() && b.as<bool>()) return *a.as<bool>() <=> *b.as<bool>();
  if (const auto x = whole_number(a), y = whole_number(b); x && y) return *x <=> *y;
  if (const auto x = real_number(a), y = real_number(b); x && y) return *x <=> *y;
  return std::nullopt;
}

inline bool equal(const Value& a, const Value& b, Budget& budget);

inline std::optional<size_t> position(const std::vector<Value>& values, const Value& wanted, Budget& budget) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (equal(wanted, values[i], budget)) return i;
  }
  return std::nullopt;
}

inline bool equal(const Value& a, const Value& b, Budget& budget) {
  budget.spend(1);
  if (const auto* text = a.as<Text>()) budget.spend_bytes(text->view.size());
  if (const auto ordering = order(a, b)) return *ordering == 0;
  if (a.data.index() != b.data.index()) return false;
  if (const auto* quantity = a.as<Quantity>()) return *quantity == *b.as<Quantity>();
  if (const auto* type = a.as<Type>()) return type->name == b.as<Type>()->name;
  if (const auto* version = a.as<Version>()) {
    budget.spend((*version)->prerelease.size() + (*b.as<Version>())->prerelease.size());
    return (*version)->compare(**b.as<Version>()) == 0;
  }
  const Items* x = items_of(a);
  const Items* y = items_of(b);
  if (x == nullptr || y == nullptr) return true;  // Both are null.
  if (x->values.size() != y->values.size()) return false;
  for (size_t i = 0; i < x->values.size(); ++i) {
    const std::optional<size_t> other = a.as<Map>() ? position(y->keys, x->keys[i], budget) : i;
    if (!other || !equal(x->values[i], y->values[*other], budget)) return false;
  }
  return true;
}

// In Kubernetes, `==` fails if a quantity or a version is on its left and another type on its right.
inline Value equals(const Call& call) {
  if ((call[0].as<Quantity>() || call[0].as<Version>()) && call[0].data.index() != call[1].data.index() &&
      !call[1].as<std::monostate>()) {
    return no_overload(call.name, call.arguments);
  }
  return {equal(call[0], call[1], call.budget)};
}

inline Value compare(const Call& call) {
  const auto ordering = order(call[0], call[1]);
  if (!ordering) return no_overload(call.name, call.arguments);
  if (*ordering == std::partial_ordering::unordered) return error("NaN has no order");
  if (*ordering == 0) return {call.name.ends_with('=')};
  return {(*ordering < 0) == call.name.starts_with('<')};
}

template <typename Integer>
Value narrow(Int128 number) {
  using Range = std::numeric_limits<Integer>;
  if (number < Range::min() || number > Range::max()) return error("integer overflow");
  return {static_cast<Integer>(number)};
}

template <typename Integer>
Value integer_arithmetic(const Call& call) {
  const Int128 a = call.get<Integer>(0);
  const Int128 b = call.get<Integer>(1);
  if (call.name == "+") return narrow<Integer>(a + b);
  if (call.name == "-") return narrow<Integer>(a - b);
  if (call.name == "*") {
    Integer product = 0;
    return __builtin_mul_overflow(a, b, &product) ? error("integer overflow") : Value{product};
  }
  if (b == 0) return error("division by zero");
  // The remainder overflows whenever the quotient does.
  const Value quotient = narrow<Integer>(a / b);
  return call.name == "/" || quotient.as<Error>() ? quotient : narrow<Integer>(a % b);
}

inline Value concatenate_lists(const Call& call) {
  call.budget.spend(call.list(0).size() + call.list(1).size());
  Items items{call.list(0)};
  items.values.insert(items.values.end(), call.list(1).begin(), call.list(1).end());
  return make<List>(std::move(items));
}

inline Value none() { return make<Optional>({}); }
inline Value some(const Value& value) { return value.as<Error>() ? value : make<Optional>({{value}}); }

// The member of a list or a map, or an Error for a list's index of the wrong type. Null if there is none.
inline std::optional<Value> member(const Value& container, const Value& key, Budget& budget) {
  if (const auto* map = container.as<Map>()) {
    if (const auto found = position(map->items->keys, key, budget)) return map->items->values[*found];
    if (map->items->of_domains) return make<Map>({});
  } else if (const auto* list = container.as<List>()) {
    const std::optional<double> index = real_number(key);
    if (!index || *index != std::trunc(*index)) return error("a list's index must be a whole number");
    if (*index >= 0 && *index < list->items->values.size()) return list->items->values[*index];
  }
  return std::nullopt;
}

// `a.?b` and `a[?b]`, and any selection from an optional.
inline Value select_optional(const Call& call) {
  const Value* container = &call[0];
  if (const auto* optional = container->as<Optional>()) {
    if (optional->items->values.empty()) return *container;
    container = &optional->items->values.front();
  }
  const std::optional<Value> found = member(*container, call[1], call.budget);
  return found ? some(*found) : none();
}

inline Value select(const Call& call) {
  if (std::optional<Value> found = member(call[0], call[1], call.budget)) return std::move(*found);
  if (call[0].as<List>()) return error("index out of range");
  return error(call[1].as<Text>() ? "no such key: " + quote(call.text(1)) : "no such key");
}

inline Value has(const Call& call) {
  const Value found = select_optional(call);
  return found.as<Error>() ? found : Value{!items_of(found)->values.empty()};
}

template <typename Number>
Value parse_number(const Call& call) {
  std::string_view text = call.text(0);
  if (std::is_signed_v<Number> && text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number number{};
  const auto [end, fault] = std::from_chars(text.begin(), text.end(), number);
  if (fault == std::errc() && end == text.end()) return {number};
  return error(absl::StrCat("cannot convert ", quote(call.text(0)), " to ", call.name));
}

inline Value parse_bool(const Call& call) {
  for (const char* word : {"true", "True", "TRUE", "t", "T", "1"}) {
    if (call.text(0) == word) return {true};
  }
  for (const char* word : {"false", "False", "FALSE", "f", "F", "0"}) {
    if (call.text(0) == word) return {false};
  }
  return error("cannot convert " + quote(call.text(0)) + " to bool");
}

template <typename Integer>
Value truncate(const Call& call) {
  const double number = call.get<double>(0);
  const bool fits = std::is_signed_v<Integer> ? std::abs(number) < 0x1p63 : number >= 0 && number < 0x1p64;
  return fits ? Value{static_cast<Integer>(number)} : error("integer overflow");
}

// As Go's %g.
inline Value format_double(const Call& call) {
  const double number = call.get<double>(0);
  if (std::isnan(number)) return {Text{"NaN"}};
  if (std::isinf(number)) return {Text{number > 0 ? "+Inf" : "-Inf"}};
  std::array<char, 32> text{};
  return {
      own({text.data(), std::to_chars(text.begin(), text.end(), number, std::chars_format::general).ptr})};
}

}  // namespace muster::cel
