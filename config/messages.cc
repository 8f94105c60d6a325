#include "config/messages.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

namespace muster {
namespace {

constexpr size_t kMaxShownBytes = 80;

// Levenshtein's distance, ignoring letter case.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::ranges::iota(row, size_t{0});
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const bool same = absl::ascii_tolower(letter) == absl::ascii_tolower(b[i - 1]);
      const size_t best = std::min({diagonal + (same ? 0 : 1), row[i] + 1, row[i - 1] + 1});
      diagonal = std::exchange(row[i], best);
    }
  }
  return row.back();
}

// A few slips apart, or one is a part of the other, as in `Shard` for `SchedulingShard`.
bool is_near(std::string_view a, std::string_view b) {
  if (a.size() > b.size()) std::swap(a, b);
  return edit_distance(a, b) <= (b.size() + 2) / 3 || (a.size() >= 3 && absl::StrContainsIgnoreCase(b, a));
}

}  // namespace

absl::Status located_error(std::string_view file_name, int line, std::string_view path,
                           std::string_view problem) {
  const std::string place = file_name.empty() ? "" : absl::StrCat(file_name, ":", line, ": ");
  return absl::InvalidArgumentError(absl::StrCat(place, path, path.empty() ? "" : ": ", problem));
}

std::string printable(std::string_view text) {
  return absl::CHexEscape(text.substr(0, kMaxShownBytes)) + (text.size() > kMaxShownBytes ? "..." : "");
}

std::string in_quotes(std::string_view text) { return absl::StrCat("\"", printable(text), "\""); }

std::string path_to(std::string_view parent, std::string_view key) {
  return absl::StrCat(parent, parent.empty() ? "" : ".", printable(key));
}

std::string suggestion(std::string_view text, std::span<const std::string_view> names) {
  text = text.substr(0, kMaxShownBytes);
  std::vector<std::string_view> near(names.begin(), names.end());
  std::erase_if(near, [&](std::string_view name) { return !is_near(text, name); });
  if (near.empty()) {
    return absl::StrCat("expected ", names.size() > 1 ? "one of " : "", absl::StrJoin(names, ", "));
  }
  const auto distance = [&](std::string_view name) { return edit_distance(text, name); };
  return absl::StrCat("did you mean \"", std::ranges::min(near, {}, distance), "\"?");
}

}  // namespace muster
