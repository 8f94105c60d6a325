// Reads typed values from one object's labels and annotations, and keeps the first thing wrong with them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "config/messages.h"
#include "framework/name.h"
#include "scheduler/kube/wire.h"

namespace muster::cache {

inline std::string unsupported(std::string_view what, std::string_view instead) {
  return absl::StrCat(what, " is not supported by this version of muster: ", instead);
}

// A Go duration, which may start with days: `90m`, `2d`, `1d12h`. Finite, and 0 or more.
inline std::optional<absl::Duration> parse_duration(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  absl::Duration days;
  absl::Duration rest;
  const size_t d = text.find('d');
  if (d != std::string_view::npos) {
    const std::string_view count = text.substr(0, d);
    if (count.find_first_not_of("0123456789.") != std::string_view::npos ||
        !absl::ParseDuration(absl::StrCat(count, "h"), &days)) {
      return std::nullopt;
    }
    text.remove_prefix(d + 1);
  }
  if ((d == std::string_view::npos || !text.empty()) && !absl::ParseDuration(text, &rest))
    return std::nullopt;
  const absl::Duration total = 24 * days + rest;
  if (rest < absl::ZeroDuration() || total == absl::InfiniteDuration()) return std::nullopt;
  return total;
}

inline bool is_label_key(std::string_view text) {
  const auto is_word = [](std::string_view word, std::string_view punctuation) {
    return !word.empty() && absl::ascii_isalnum(word.front()) && absl::ascii_isalnum(word.back()) &&
           std::ranges::all_of(word,
                               [&](char c) { return absl::ascii_isalnum(c) || punctuation.contains(c); });
  };
  if (const size_t slash = text.find('/'); slash != std::string_view::npos) {
    const std::string_view domain = text.substr(0, slash);
    if (domain.size() > 253 || std::ranges::any_of(domain, absl::ascii_isupper)) return false;
    for (const std::string_view part : absl::StrSplit(domain, '.')) {
      if (!is_word(part, "-")) return false;
    }
    text.remove_prefix(slash + 1);
  }
  return text.size() <= 63 && is_word(text, "-_.");
}

// One label or annotation, which may be absent. A malformed value reads as absent.
struct KeyValue {
  std::string_view place;
  std::string_view key;
  const std::string* written;
  std::string* problem;

  explicit operator bool() const { return written != nullptr; }
  KeyValue or_else(const KeyValue& other) const { return *this ? *this : other; }

  std::string where() const { return absl::StrCat(place, " ", key); }
  std::string_view text() const { return *this ? absl::StripAsciiWhitespace(*written) : std::string_view(); }
  Name name() const { return Name(text()); }
  bool is(std::string_view word) const { return *this && absl::EqualsIgnoreCase(text(), word); }

  std::nullopt_t refuse(std::string_view advice) const {
    if (*this && problem->empty())
      *problem = absl::StrCat(where(), " is ", in_quotes(*written), ": ", advice);
    return std::nullopt;
  }

  std::optional<int32_t> count(int32_t least) const {
    int32_t number = 0;
    if (!*this) return std::nullopt;
    if (absl::SimpleAtoi(text(), &number) && number >= least) return number;
    return refuse(absl::StrCat("write a whole number from ", least, " to 2147483647"));
  }

  // Whether the value is `yes` rather than `no`.
  std::optional<bool> flag(std::string_view yes = "true", std::string_view no = "false") const {
    if (!*this) return std::nullopt;
    if (is(yes) || is(no)) return is(yes);
    return refuse(absl::StrCat("write \"", yes, "\" or \"", no, "\""));
  }

  std::optional<absl::Duration> duration() const {
    if (!*this) return std::nullopt;
    const std::optional<absl::Duration> value = parse_duration(text());
    if (value > absl::ZeroDuration()) return value;
    return refuse("write a duration above zero, such as 90s, 1h30m or 2d");
  }

  Name label_key() const {
    if (!*this || is_label_key(text())) return name();
    refuse("write the key of one node label, such as topology.kubernetes.io/zone");
    return {};
  }
};

class Keys {
 public:
  Keys(const kube::ObjectMeta& metadata, std::string& problem) : metadata_(metadata), problem_(problem) {}

  KeyValue label(std::string_view key) const {
    return {"label", key, find(metadata_.labels, key), &problem_};
  }
  KeyValue annotation(std::string_view key) const {
    return {"annotation", key, find(metadata_.annotations, key), &problem_};
  }
  KeyValue either(std::string_view key) const { return label(key).or_else(annotation(key)); }

  void fail(std::string problem) const {
    if (problem_.empty()) problem_ = std::move(problem);
  }

 private:
  // An object has few keys, and most differ in length, so this beats making a string to look up.
  static const std::string* find(const kube::StringMap& entries, std::string_view key) {
    for (const auto& [name, value] : entries) {
      if (name == key) return &value;
    }
    return nullptr;
  }

  const kube::ObjectMeta& metadata_;
  std::string& problem_;
};

}  // namespace muster::cache
