#include "plugins/cel/functions.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "plugins/cel/operators.h"
#include "plugins/cel/string_functions.h"

namespace muster::cel {
namespace {

using enum Overload::Style;
using Args = const Call&;

// In the order of Value::data.
constexpr std::string_view kTypeLetters = "nbiudslmtoqvre";
static_assert(kTypeLetters.size() == std::variant_size_v<decltype(Value::data)>);
static_assert(kTypeNames.size() == kTypeLetters.size());

Value identity(Args call) { return call[0]; }

Value size_of_items(Args call) { return {int64_t{std::ssize(items_of(call[0])->values)}}; }

bool has_all(const std::vector<Value>& values, const std::vector<Value>& wanted, Budget& budget) {
  return std::ranges::all_of(wanted, [&](const Value& v) { return position(values, v, budget).has_value(); });
}

Value intersects(Args call) {
  return {std::ranges::any_of(call.list(0), [&](const Value& value) {
    call.budget.spend(1);
    return position(call.list(1), value, call.budget).has_value();
  })};
}

// `indexOf` and `lastIndexOf`.
Value index_in_list(Args call) {
  const int64_t size = std::ssize(call.list(0));
  for (int64_t step = 0; step < size; ++step) {
    const int64_t index = call.name == "indexOf" ? step : size - 1 - step;
    if (equal(call.list(0)[index], call[1], call.budget)) return {index};
  }
  return {int64_t{-1}};
}

// `min` and `max`.
Value extreme(Args call) {
  if (call.list(0).empty()) return error(quote(call.name) + " needs a list that is not empty");
  const Value* best = &call.list(0).front();
  for (const Value& value : call.list(0)) {
    call.budget.spend(1 + (value.as<Text>() ? value.as<Text>()->view.size() / 10 : 0));
    const auto ordering = order(value, *best);
    if (!ordering) return no_overload(call.name, std::array{value, *best});
    if (call.name == "min" ? *ordering < 0 : *ordering > 0) best = &value;
  }
  return *best;
}

// Past this, a Quantity is no longer exact.
Value checked(Quantity quantity) {
  const bool exact = quantity < Quantity::whole(kUncountable) && quantity > Quantity::whole(-kUncountable);
  return exact ? Value{quantity} : error("quantities of 2^63 - 1 and more are not supported");
}

Value parse_quantity(Args call) {
  const std::optional<Quantity> quantity = Quantity::parse(call.text(0));
  return quantity ? checked(*quantity) : error(quote(call.text(0)) + " is not a quantity");
}

// `add` and `sub`.
Value add_quantities(Args call) {
  const Quantity a = call.get<Quantity>(0);
  const Quantity b = call[1].as<Quantity>() ? call.get<Quantity>(1) : Quantity::whole(call.get<int64_t>(1));
  return checked(call.name == "add" ? a + b : a - b);
}

bool is_integer(Args call) { return call.get<Quantity>(0).nanos() % Quantity::kNanosPerUnit == 0; }

Value as_integer(Args call) {
  if (!is_integer(call)) return error("the quantity is not a whole number");
  return {call.get<Quantity>(0).units()};
}

int64_t sign(std::strong_ordering ordering) { return ordering < 0 ? -1 : ordering > 0 ? 1 : 0; }

// `compareTo`, `isLessThan` and `isGreaterThan`.
Value compare_to(Args call) {
  std::strong_ordering ordering = std::strong_ordering::equal;
  if (call[0].as<Quantity>()) {
    ordering = call.get<Quantity>(0) <=> call.get<Quantity>(1);
  } else {
    call.budget.spend(call.get<Version>(0)->prerelease.size() + call.get<Version>(1)->prerelease.size());
    ordering = call.get<Version>(0)->compare(*call.get<Version>(1));
  }
  if (call.name == "compareTo") return {sign(ordering)};
  return {call.name == "isLessThan" ? ordering < 0 : ordering > 0};
}

// Drops a `v` and leading zeros, and fills in a missing minor and patch.
std::string normalize_version(std::string_view text) {
  std::vector<std::string_view> parts = absl::StrSplit(absl::StripPrefix(text, "v"), absl::MaxSplits('.', 2));
  if (parts.back().find_first_of("+-") == text.npos) parts.resize(3, "0");
  for (std::string_view& part : parts) {
    while (part.size() > 1 && part[0] == '0' && absl::ascii_isdigit(part[1])) part.remove_prefix(1);
  }
  return absl::StrJoin(parts, ".");
}

// `semver` and `isSemver`.
Value parse_version(Args call) {
  const bool normalize = call.size() == 2 && call.get<bool>(1);
  std::optional<Semver> version = Semver::parse(normalize ? normalize_version(call.text(0)) : call.text(0));
  if (call.name == "isSemver") return {version.has_value()};
  if (!version) return error(quote(call.text(0)) + " is not a semantic version");
  return {std::make_shared<const Semver>(std::move(*version))};
}

Value optional_value(Args call) {
  const std::vector<Value>& values = items_of(call[0])->values;
  return values.empty() ? error("the optional has no value") : values.front();
}

constexpr Overload kOverloads[] = {
    {"==", kGlobal, "**", equals},
    {"!=", kGlobal, "**", [](Args c) { return Value{!equal(c[0], c[1], c.budget)}; }},
    {"<", kGlobal, "**", compare},
    {"<=", kGlobal, "**", compare},
    {">", kGlobal, "**", compare},
    {">=", kGlobal, "**", compare},
    {"in", kGlobal, "*l", [](Args c) { return Value{position(c.list(1), c[0], c.budget).has_value()}; }},
    {"in", kGlobal, "*m",
     [](Args c) { return Value{position(items_of(c[1])->keys, c[0], c.budget).has_value()}; }},
    {"!", kGlobal, "b", [](Args c) { return Value{!c.get<bool>(0)}; }},
    {"-", kGlobal, "i", [](Args c) { return narrow<int64_t>(-Int128{c.get<int64_t>(0)}); }},
    {"-", kGlobal, "d", [](Args c) { return Value{-c.get<double>(0)}; }},
    {"+", kGlobal, "ii", integer_arithmetic<int64_t>},
    {"-", kGlobal, "ii", integer_arithmetic<int64_t>},
    {"*", kGlobal, "ii", integer_arithmetic<int64_t>},
    {"/", kGlobal, "ii", integer_arithmetic<int64_t>},
    {"%", kGlobal, "ii", integer_arithmetic<int64_t>},
    {"+", kGlobal, "uu", integer_arithmetic<uint64_t>},
    {"-", kGlobal, "uu", integer_arithmetic<uint64_t>},
    {"*", kGlobal, "uu", integer_arithmetic<uint64_t>},
    {"/", kGlobal, "uu", integer_arithmetic<uint64_t>},
    {"%", kGlobal, "uu", integer_arithmetic<uint64_t>},
    {"+", kGlobal, "dd", [](Args c) { return Value{c.get<double>(0) + c.get<double>(1)}; }},
    {"-", kGlobal, "dd", [](Args c) { return Value{c.get<double>(0) - c.get<double>(1)}; }},
    {"*", kGlobal, "dd", [](Args c) { return Value{c.get<double>(0) * c.get<double>(1)}; }},
    {"/", kGlobal, "dd", [](Args c) { return Value{c.get<double>(0) / c.get<double>(1)}; }},
    {"+", kGlobal, "ss", [](Args c) { return Value{own(absl::StrCat(c.text(0), c.text(1)))}; }},
    {"+", kGlobal, "ll", concatenate_lists},

    {".", kGlobal, "ms", select},
    {".", kGlobal, "os", select_optional},
    {".?", kGlobal, "*s", select_optional},
    {"[]", kGlobal, "m*", select},
    {"[]", kGlobal, "l*", select},
    {"[]", kGlobal, "o*", select_optional},
    {"[?]", kGlobal, "**", select_optional},
    {"has()", kGlobal, "*s", has},

    {"optional.of", kGlobal, "*", [](Args c) { return some(c[0]); }},
    {"optional.none", kGlobal, "", [](Args) { return none(); }},
    {"hasValue", kMethod, "o", [](Args c) { return Value{!items_of(c[0])->values.empty()}; }},
    {"value", kMethod, "o", optional_value},

    {"dyn", kGlobal, "*", identity},
    {"type", kGlobal, "*", [](Args c) { return Value{Type{type_name(c[0])}}; }},
    {"bool", kGlobal, "b", identity},
    {"bool", kGlobal, "s", parse_bool},
    {"int", kGlobal, "i", identity},
    {"int", kGlobal, "u", [](Args c) { return narrow<int64_t>(c.get<uint64_t>(0)); }},
    {"int", kGlobal, "d", truncate<int64_t>},
    {"int", kGlobal, "s", parse_number<int64_t>},
    {"uint", kGlobal, "u", identity},
    {"uint", kGlobal, "i", [](Args c) { return narrow<uint64_t>(c.get<int64_t>(0)); }},
    {"uint", kGlobal, "d", truncate<uint64_t>},
    {"uint", kGlobal, "s", parse_number<uint64_t>},
    {"double", kGlobal, "d", identity},
    {"double", kGlobal, "i", [](Args c) { return Value{static_cast<double>(c.get<int64_t>(0))}; }},
    {"double", kGlobal, "u", [](Args c) { return Value{static_cast<double>(c.get<uint64_t>(0))}; }},
    {"double", kGlobal, "s", parse_number<double>},
    {"string", kGlobal, "s", identity},
    {"string", kGlobal, "b", [](Args c) { return Value{Text{c.get<bool>(0) ? "true" : "false"}}; }},
    {"string", kGlobal, "i", [](Args c) { return Value{own(absl::StrCat(c.get<int64_t>(0)))}; }},
    {"string", kGlobal, "u", [](Args c) { return Value{own(absl::StrCat(c.get<uint64_t>(0)))}; }},
    {"string", kGlobal, "d", format_double},

    {"size", kEither, "s", [](Args c) { return Value{count_characters(c.text(0))}; }},
    {"contains", kMethod, "ss", contains},
    {"startsWith", kMethod, "ss", [](Args c) { return Value{c.text(0).starts_with(c.text(1))}; }},
    {"endsWith", kMethod, "ss", [](Args c) { return Value{c.text(0).ends_with(c.text(1))}; }},
    {"matches", kEither, "sr", matches},
    {"matches", kEither, "ss", matches},
    {"lowerAscii", kMethod, "s", [](Args c) { return Value{own(absl::AsciiStrToLower(c.text(0)))}; }},
    {"upperAscii", kMethod, "s", [](Args c) { return Value{own(absl::AsciiStrToUpper(c.text(0)))}; }},
    {"trim", kMethod, "s", trim},
    {"charAt", kMethod, "si", char_at},
    {"substring", kMethod, "si", substring},
    {"substring", kMethod, "sii", substring},
    {"indexOf", kMethod, "ss", index_in_text},
    {"indexOf", kMethod, "ssi", index_in_text},
    {"lastIndexOf", kMethod, "ss", index_in_text},
    {"lastIndexOf", kMethod, "ssi", index_in_text},
    {"split", kMethod, "ss", split},
    {"split", kMethod, "ssi", split},
    {"replace", kMethod, "sss", replace},
    {"replace", kMethod, "sssi", replace},
    {"join", kMethod, "l", join},
    {"join", kMethod, "ls", join},

    {"size", kEither, "l", size_of_items},
    {"size", kEither, "m", size_of_items},
    {"indexOf", kMethod, "l*", index_in_list},
    {"lastIndexOf", kMethod, "l*", index_in_list},
    {"min", kMethod, "l", extreme},
    {"max", kMethod, "l", extreme},
    {"sets.contains", kGlobal, "ll", [](Args c) { return Value{has_all(c.list(0), c.list(1), c.budget)}; }},
    {"sets.intersects", kGlobal, "ll", intersects},
    {"sets.equivalent", kGlobal, "ll",
     [](Args c) {
       return Value{has_all(c.list(0), c.list(1), c.budget) && has_all(c.list(1), c.list(0), c.budget)};
     }},

    {"quantity", kGlobal, "s", parse_quantity},
    {"isQuantity", kGlobal, "s", [](Args c) { return Value{Quantity::parse(c.text(0)).has_value()}; }},
    {"sign", kEither, "q", [](Args c) { return Value{sign(c.get<Quantity>(0) <=> Quantity())}; }},
    {"isInteger", kMethod, "q", [](Args c) { return Value{is_integer(c)}; }},
    {"asInteger", kMethod, "q", as_integer},
    {"asApproximateFloat", kMethod, "q",
     [](Args c) { return Value{static_cast<double>(c.get<Quantity>(0).nanos() / 1e9L)}; }},
    {"add", kMethod, "qq", add_quantities},
    {"add", kMethod, "qi", add_quantities},
    {"sub", kMethod, "qq", add_quantities},
    {"sub", kMethod, "qi", add_quantities},
    {"compareTo", kMethod, "qq", compare_to},
    {"isLessThan", kMethod, "qq", compare_to},
    {"isGreaterThan", kMethod, "qq", compare_to},

    {"semver", kGlobal, "s", parse_version},
    {"semver", kGlobal, "sb", parse_version},
    {"isSemver", kGlobal, "s", parse_version},
    {"isSemver", kGlobal, "sb", parse_version},
    {"major", kMethod, "v", [](Args c) { return narrow<int64_t>(c.get<Version>(0)->major); }},
    {"minor", kMethod, "v", [](Args c) { return narrow<int64_t>(c.get<Version>(0)->minor); }},
    {"patch", kMethod, "v", [](Args c) { return narrow<int64_t>(c.get<Version>(0)->patch); }},
    {"compareTo", kMethod, "vv", compare_to},
    {"isLessThan", kMethod, "vv", compare_to},
    {"isGreaterThan", kMethod, "vv", compare_to},
};

}  // namespace

Overloads find_overloads(std::string_view name, Overload::Style style, size_t arguments) {
  Overloads found;
  for (const Overload& overload : kOverloads) {
    if (overload.name == name && (overload.style & style) != 0 && overload.types.size() == arguments) {
      found.push_back(&overload);
    }
  }
  return found;
}

Value invoke(const Overloads& overloads, const Call& call) {
  for (const Value& argument : call.arguments) {
    if (const auto* text = argument.as<Text>()) call.budget.spend_bytes(text->view.size());
  }
  auto takes = [](char type, const Value& v) { return type == '*' || type == kTypeLetters[v.data.index()]; };
  for (const Overload* overload : overloads) {
    if (std::ranges::equal(overload->types, call.arguments, takes)) return overload->body(call);
  }
  return no_overload(call.name, call.arguments);
}

Value no_overload(std::string_view name, std::span<const Value> arguments) {
  auto append_type = [](std::string* text, const Value& value) { *text += type_name(value); };
  return error(absl::StrCat(quote(name), " does not apply to ", absl::StrJoin(arguments, ", ", append_type)));
}

Value make_map(std::span<const Value> keys_and_values, Budget& budget) {
  Items items;
  for (size_t i = 0; i < keys_and_values.size(); i += 2) {
    const Value& key = keys_and_values[i];
    if (!key.as<Text>() && !key.as<bool>() && !whole_number(key)) {
      return error(absl::StrCat("a map's key cannot be a ", type_name(key)));
    }
    if (const auto earlier = position(items.keys, key, budget)) {
      items.values[*earlier] = keys_and_values[i + 1];
    } else {
      items.keys.push_back(key);
      items.values.push_back(keys_and_values[i + 1]);
    }
  }
  return make<Map>(std::move(items));
}

Value compile_pattern(std::string_view text) { return Pattern::compile(text); }

}  // namespace muster::cel
