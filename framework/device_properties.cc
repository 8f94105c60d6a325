#include "framework/device_properties.h"

#include <algorithm>
#include <tuple>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

namespace muster {
namespace {

std::vector<std::string_view> identifiers(std::string_view text) { return absl::StrSplit(text, '.'); }

bool is_numeric(std::string_view text) { return std::ranges::all_of(text, absl::ascii_isdigit); }

bool is_identifier(std::string_view text) {
  return !text.empty() &&
         std::ranges::all_of(text, [](char c) { return absl::ascii_isalnum(c) || c == '-'; });
}

std::optional<uint64_t> parse_number(std::string_view text) {
  uint64_t number = 0;
  if (!is_numeric(text) || (text.size() > 1 && text[0] == '0') || !absl::SimpleAtoi(text, &number)) {
    return std::nullopt;
  }
  return number;
}

bool is_prerelease_identifier(std::string_view text) {
  return is_identifier(text) && (!is_numeric(text) || parse_number(text));
}

// Moves what follows `mark` from `text` to `suffix`. False if one of its identifiers is not `valid`.
bool take_suffix(std::string_view& text, char mark, bool (*valid)(std::string_view), std::string& suffix) {
  const size_t at = text.find(mark);
  if (at == std::string_view::npos) return true;
  suffix = text.substr(at + 1);
  text = text.substr(0, at);
  return std::ranges::all_of(identifiers(suffix), valid);
}

// Numbers come before words, and a longer number is a larger one.
std::strong_ordering compare_identifiers(std::string_view a, std::string_view b) {
  auto rank = [](std::string_view text) { return is_numeric(text) ? text.size() : std::string_view::npos; };
  return std::pair(rank(a), a) <=> std::pair(rank(b), b);
}

}  // namespace

std::optional<Semver> Semver::parse(std::string_view text) {
  Semver version;
  if (!take_suffix(text, '+', is_identifier, version.build) ||
      !take_suffix(text, '-', is_prerelease_identifier, version.prerelease)) {
    return std::nullopt;
  }
  const std::vector<std::string_view> numbers = identifiers(text);
  if (numbers.size() != 3) return std::nullopt;
  const auto major = parse_number(numbers[0]);
  const auto minor = parse_number(numbers[1]);
  const auto patch = parse_number(numbers[2]);
  if (!major || !minor || !patch) return std::nullopt;
  version.major = *major;
  version.minor = *minor;
  version.patch = *patch;
  return version;
}

std::strong_ordering Semver::compare(const Semver& other) const {
  auto release = [](const Semver& v) { return std::tuple(v.major, v.minor, v.patch, v.prerelease.empty()); };
  if (const auto order = release(*this) <=> release(other); order != 0) return order;
  const std::vector<std::string_view> mine = identifiers(prerelease);
  const std::vector<std::string_view> theirs = identifiers(other.prerelease);
  return std::lexicographical_compare_three_way(mine.begin(), mine.end(), theirs.begin(), theirs.end(),
                                                compare_identifiers);
}

QualifiedName split_qualified_name(std::string_view text, std::string_view driver) {
  const size_t slash = text.find('/');
  if (slash == std::string_view::npos) return {std::string(driver), std::string(text)};
  return {std::string(text.substr(0, slash)), std::string(text.substr(slash + 1))};
}

const AttributeValue* DeviceProperties::attribute(std::string_view domain, std::string_view name) const {
  for (const DeviceAttribute& entry : attributes) {
    if (entry.name == name && entry.domain == domain) return &entry.value;
  }
  return nullptr;
}

}  // namespace muster
