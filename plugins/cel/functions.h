// CEL's operators and functions, less the few that decide which of their operands to evaluate.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "plugins/cel/value.h"

namespace muster::cel {

inline constexpr size_t kMaxArguments = 4;

struct Call {
  std::string_view name;
  std::span<const Value> arguments;  // A method's receiver comes first. None is an Error.
  Budget& budget;

  size_t size() const { return arguments.size(); }
  const Value& operator[](size_t index) const { return arguments[index]; }
  // The argument, which must be a T.
  template <typename T>
  const T& get(size_t index) const {
    return std::get<T>(arguments[index].data);
  }
  std::string_view text(size_t index) const { return get<Text>(index).view; }
  const std::vector<Value>& list(size_t index) const { return get<List>(index).items->values; }
};

struct Overload {
  enum Style { kGlobal = 1, kMethod = 2, kEither = 3 };

  std::string_view name;
  Style style;
  // A letter for each argument: bool, int, uint, double, string, list, map, optional, quantity, version or
  // regex by its initial, or `*` for any.
  std::string_view types;
  Value (*body)(const Call&);
};

using Overloads = std::vector<const Overload*>;

// Empty if muster has no such function.
Overloads find_overloads(std::string_view name, Overload::Style style, size_t arguments);

// Runs the first overload that takes the call's types.
Value invoke(const Overloads& overloads, const Call& call);

Value no_overload(std::string_view name, std::span<const Value> arguments);

// A Map, or an Error for a key of the wrong type. Of two equal keys, the later counts.
Value make_map(std::span<const Value> keys_and_values, Budget& budget);

// A Regex or an Error.
Value compile_pattern(std::string_view text);

}  // namespace muster::cel
