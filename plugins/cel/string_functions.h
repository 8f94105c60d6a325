// CEL's string functions. Positions count code points, not bytes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <absl/strings/str_cat.h>

#include "plugins/cel/functions.h"
#include "plugins/cel/pattern.h"

namespace muster::cel {

// A part of the call's first argument, which shares its bytes.
inline Value part_of(const Call& call, std::string_view part) {
  return {Text{part, call.get<Text>(0).owner}};
}

// Where the character `index` starts. Null if that is past the end.
inline std::optional<size_t> byte_offset(std::string_view text, int64_t index) {
  for (size_t offset = 0; offset <= text.size() && index >= 0; ++offset) {
    if ((offset == text.size() || !is_continuation_byte(text[offset])) && index-- == 0) return offset;
  }
  return std::nullopt;
}

// Pays for the worst case of looking for the second argument in the first.
inline void pay_for_search(const Call& call) {
  call.budget.spend_bytes(call.text(0).size() * (call.text(1).size() / 10));
}

inline Value contains(const Call& call) {
  pay_for_search(call);
  return {call.text(0).contains(call.text(1))};
}

inline Value substring(const Call& call) {
  const std::string_view text = call.text(0);
  const auto start = byte_offset(text, call.get<int64_t>(1));
  const auto end = call.size() == 3 ? byte_offset(text, call.get<int64_t>(2)) : text.size();
  if (!start || !end || *start > *end) return error("index out of range");
  return part_of(call, text.substr(*start, *end - *start));
}

inline Value char_at(const Call& call) {
  const auto start = byte_offset(call.text(0), call.get<int64_t>(1));
  if (!start) return error("index out of range");
  const std::string_view rest = call.text(0).substr(*start);
  return part_of(call, rest.substr(0, byte_offset(rest, 1).value_or(0)));
}

// `indexOf` and `lastIndexOf`.
inline Value index_in_text(const Call& call) {
  pay_for_search(call);
  const bool first = call.name == "indexOf";
  const std::string_view text = call.text(0);
  std::optional<size_t> from = first ? 0 : text.size();
  if (call.size() == 3) {
    const int64_t index = call.get<int64_t>(2);
    if (call.text(1).empty()) return {index};
    if (index < 0) return error("index out of range");
    from = byte_offset(text, index);
    if (!from || from == text.size()) return {int64_t{-1}};
  }
  const size_t found = first ? text.find(call.text(1), *from) : text.rfind(call.text(1), *from);
  return {found == text.npos ? -1 : count_characters(text.substr(0, found))};
}

// Cuts the first argument at the second, at most `cuts` times unless that is negative. An empty separator is
// found before every character and at the end.
inline std::vector<std::string_view> cut(const Call& call, int64_t cuts) {
  pay_for_search(call);
  const std::string_view separator = call.text(1);
  std::string_view rest = call.text(0);
  std::vector<std::string_view> parts;
  while (cuts < 0 || std::ssize(parts) < cuts) {
    call.budget.spend(1);
    const size_t at =
        separator.empty() && !parts.empty() ? byte_offset(rest, 1).value_or(rest.npos) : rest.find(separator);
    if (at == rest.npos) break;
    parts.push_back(rest.substr(0, at));
    rest.remove_prefix(at + separator.size());
  }
  parts.push_back(rest);
  return parts;
}

inline Value split(const Call& call) {
  const int64_t limit = call.size() == 3 ? std::max<int64_t>(call.get<int64_t>(2), -1) : -1;
  if (limit == 0) return make<List>({});
  const bool by_character = call.text(1).empty();
  Items items;
  for (std::string_view part : cut(call, by_character ? limit : limit - 1)) {
    if (!by_character || !part.empty()) items.values.push_back(part_of(call, part));
  }
  return make<List>(std::move(items));
}

inline Value glue(const std::vector<std::string_view>& parts, std::string_view separator, Budget& budget) {
  std::string text;
  for (const std::string_view& part : parts) {
    budget.spend(1 + (part.size() + separator.size()) / 10);
    absl::StrAppend(&text, &part == parts.data() ? "" : separator, part);
  }
  return {own(std::move(text))};
}

inline Value replace(const Call& call) {
  return glue(cut(call, call.size() == 4 ? call.get<int64_t>(3) : -1), call.text(2), call.budget);
}

inline Value join(const Call& call) {
  std::vector<std::string_view> parts;
  for (const Value& value : call.list(0)) {
    call.budget.spend(1);
    if (!value.as<Text>()) return error("'join' needs a list of strings");
    parts.push_back(value.as<Text>()->view);
  }
  return glue(parts, call.size() == 2 ? call.text(1) : "", call.budget);
}

inline Value trim(const Call& call) {
  // Unicode's White_Space.
  constexpr std::wstring_view kSpaces =
      L"\t\n\v\f\r "
      L"\x85\xA0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200A\u2028\u2029"
      L"\u202F\u205F\u3000";
  std::wstring points = code_points(call.text(0));
  points.erase(points.find_last_not_of(kSpaces) + 1);
  points.erase(0, points.find_first_not_of(kSpaces));
  return {own(boost::locale::conv::utf_to_utf<char>(points))};
}

inline Value matches(const Call& call) {
  const bool literal = call[1].as<Regex>() != nullptr;
  if (!literal) call.budget.spend(100 * call.text(1).size());
  Value compiled = literal ? call[1] : Pattern::compile(call.text(1));
  if (compiled.as<Error>()) return compiled;
  const Pattern& pattern = **compiled.as<Regex>();
  if (!literal) call.budget.spend(10 * pattern.size());
  call.budget.spend((call.text(0).size() + 1) * (pattern.size() / 2 + 2));
  return {pattern.found_in(call.text(0))};
}

}  // namespace muster::cel
