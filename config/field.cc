#include "config/field.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "config/messages.h"

namespace muster {

using Type = YamlNode::Type;

namespace {

// Go's form, which may follow a number of days.
std::optional<absl::Duration> duration_with_days(std::string_view text) {
  absl::Duration days_as_hours;
  absl::Duration rest;
  if (const size_t unit = text.find('d'); unit != std::string_view::npos) {
    if (text.find_first_not_of("0123456789.") != unit || text.find_first_of("+-") != std::string_view::npos ||
        !absl::ParseDuration(absl::StrCat(text.substr(0, unit), "h"), &days_as_hours)) {
      return std::nullopt;
    }
    text = unit + 1 == text.size() ? "0" : text.substr(unit + 1);
  }
  if (!absl::ParseDuration(text, &rest)) return std::nullopt;
  const absl::Duration total = days_as_hours * 24 + rest;
  if (total < absl::ZeroDuration() || total == absl::InfiniteDuration()) return std::nullopt;
  return total;
}

}  // namespace

YamlFile::YamlFile(std::string_view text, std::string_view name) : name_(name) {
  absl::StatusOr<std::vector<YamlEntry>> documents = parse_yaml(text, name);
  status_ = documents.status();
  if (documents.ok()) documents_ = *std::move(documents);
}

std::vector<Field> YamlFile::documents() {
  std::vector<Field> fields;
  fields.reserve(documents_.size());
  for (const YamlEntry& entry : documents_) fields.push_back({this, entry.node.get(), "", "", entry.line});
  return fields;
}

Field Field::operator[](std::string_view key) const {
  if (holds(Type::kMap, "a map")) {
    const auto found = std::ranges::find(node_->entries, key, &YamlEntry::key);
    if (found != node_->entries.end()) return child(*found);
  }
  return {file_, nullptr, "", path_to(path_, key), line_};
}

std::vector<Field> Field::entries() const {
  std::vector<Field> fields;
  if (!holds(Type::kMap, "a map")) return fields;
  for (const YamlEntry& entry : node_->entries) fields.push_back(child(entry));
  return fields;
}

std::vector<Field> Field::items() const {
  std::vector<Field> fields;
  if (!holds(Type::kList, "a list")) return fields;
  for (const YamlEntry& entry : node_->entries) {
    fields.push_back({file_, entry.node.get(), "", absl::StrCat(path_, "[", fields.size(), "]"), entry.line});
  }
  return fields;
}

void Field::allow_only(std::span<const std::string_view> keys) const {
  for (const Field& entry : entries()) {
    if (!std::ranges::contains(keys, entry.key())) {
      return entry.fail(absl::StrCat("unknown field; ", suggestion(entry.key(), keys)));
    }
  }
}

std::optional<std::string_view> Field::text() const {
  if (!holds(Type::kScalar, "a single value")) return std::nullopt;
  return node_->text;
}

std::optional<bool> Field::boolean() const {
  constexpr std::string_view kExpected = "true or false";
  if (!holds(Type::kScalar, kExpected)) return std::nullopt;
  // Kubernetes reads YAML 1.1, which has all of these.
  const std::string word = absl::AsciiStrToLower(node_->text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  fail_expecting(kExpected);
  return std::nullopt;
}

std::optional<double> Field::number() const { return read_number("a finite number"); }

std::optional<int> Field::integer(int min, int max) const {
  const std::string expected = absl::StrCat("an integer from ", min, " to ", max);
  const std::optional<double> value = read_number(expected);
  if (!value) return std::nullopt;
  if (*value >= min && *value <= max && *value == std::trunc(*value)) return static_cast<int>(*value);
  fail_expecting(expected);
  return std::nullopt;
}

std::optional<absl::Duration> Field::duration() const {
  return read_duration("a duration such as 15s, 1h30m or 7d");
}

std::optional<absl::Duration> Field::duration_or_never() const {
  if (is_set() && absl::EqualsIgnoreCase(node_->text, "never")) return std::nullopt;
  return read_duration("a duration such as 15s, 1h30m or 7d, or never");
}

std::optional<std::string_view> Field::one_of(std::string_view noun,
                                              std::span<const std::string_view> names) const {
  const std::optional<std::string_view> name = text();
  if (!name || std::ranges::contains(names, *name)) return name;
  fail(absl::StrCat("unknown ", noun, " ", in_quotes(*name), "; ", suggestion(*name, names)));
  return std::nullopt;
}

Field Field::required() const {
  if (!is_set()) fail("a value is required");
  return *this;
}

void Field::fail(std::string_view problem) const {
  if (file_->status_.ok()) file_->status_ = located_error(file_->name_, line_, path_, problem);
}

void Field::note(std::string_view remark) const {
  file_->notices_.emplace_back(located_error(file_->name_, line_, path_, remark).message());
}

void Field::fail_expecting(std::string_view expected) const {
  std::string found = "null";
  if (is_set()) {
    found = node_->type == Type::kMap    ? "a map"
            : node_->type == Type::kList ? "a list"
                                         : in_quotes(node_->text);
  }
  fail(absl::StrCat(path_.empty() ? "a document " : "", "must be ", expected, ", not ", found));
}

bool Field::holds(Type type, std::string_view expected) const {
  if (!is_set()) return false;
  if (node_->type != type) fail_expecting(expected);
  return node_->type == type;
}

Field Field::child(const YamlEntry& entry) const {
  return {file_, entry.node.get(), entry.key, path_to(path_, entry.key), entry.line};
}

std::optional<absl::Duration> Field::read_duration(std::string_view expected) const {
  if (!holds(Type::kScalar, expected)) return std::nullopt;
  const std::optional<absl::Duration> value = duration_with_days(node_->text);
  if (!value) fail_expecting(expected);
  return value;
}

std::optional<double> Field::read_number(std::string_view expected) const {
  if (!holds(Type::kScalar, expected)) return std::nullopt;
  const std::string& digits = node_->text;
  double value = 0;
  if (!absl::SimpleAtod(digits, &value) || !std::isfinite(value)) {
    fail_expecting(expected);
    return std::nullopt;
  }
  if (digits.starts_with('0') && digits.size() > 1 && absl::ascii_isdigit(digits[1])) {
    fail(absl::StrCat(in_quotes(digits), " may be octal or decimal; write it without the leading zero"));
    return std::nullopt;
  }
  return value;
}

}  // namespace muster
