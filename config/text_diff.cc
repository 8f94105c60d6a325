#include "config/text_diff.h"

#include <algorithm>
#include <cstdint>
#include <span>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

namespace muster {
namespace {

using TextLines = std::span<const std::string_view>;

constexpr size_t kContextLines = 3;
// Past this, the lines between the first and the last change are shown as replaced whole.
constexpr size_t kMostComparisons = size_t{1} << 24;

struct DiffLine {
  char sign;
  std::string_view text;
};

// Keeps a longest common subsequence.
std::vector<DiffLine> align_lines(TextLines before, TextLines after) {
  std::vector<DiffLine> lines;
  for (; !before.empty() && !after.empty() && before[0] == after[0]; after = after.subspan(1)) {
    lines.push_back({' ', before[0]});
    before = before.subspan(1);
  }
  size_t rows = before.size();
  size_t columns = after.size();
  for (; rows > 0 && columns > 0 && before[rows - 1] == after[columns - 1]; --columns) --rows;

  size_t row = 0;
  size_t column = 0;
  if (rows * columns <= kMostComparisons) {
    std::vector<uint16_t> table((rows + 1) * (columns + 1));
    const auto common = [&](size_t i, size_t j) -> uint16_t& { return table[(i * (columns + 1)) + j]; };
    for (size_t i = rows; i-- > 0;) {
      for (size_t j = columns; j-- > 0;) {
        common(i, j) =
            before[i] == after[j] ? common(i + 1, j + 1) + 1 : std::max(common(i + 1, j), common(i, j + 1));
      }
    }
    while (row < rows && column < columns) {
      if (before[row] == after[column]) {
        lines.push_back({' ', before[row++]});
        ++column;
      } else if (common(row + 1, column) >= common(row, column + 1)) {
        lines.push_back({'-', before[row++]});
      } else {
        lines.push_back({'+', after[column++]});
      }
    }
  }
  while (row < rows) lines.push_back({'-', before[row++]});
  while (column < columns) lines.push_back({'+', after[column++]});
  while (row < before.size()) lines.push_back({' ', before[row++]});
  return lines;
}

void append_diff_line(std::string& out, const DiffLine& line) {
  out += line.sign;
  const size_t end = line.text.size() - (line.text.ends_with("\r\n") ? 2 : line.text.ends_with('\n') ? 1 : 0);
  for (const char c : line.text.substr(0, end)) {
    if (absl::ascii_iscntrl(c) && c != '\t') {
      absl::StrAppend(&out, "\\x", absl::Hex(c, absl::kZeroPad2));
    } else {
      out += c;
    }
  }
  out += end < line.text.size() ? line.text.substr(end) : "\n\\ No newline at end of file\n";
}

}  // namespace

std::vector<std::string_view> lines_with_ends(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
    text.remove_prefix(lines.back().size());
  }
  return lines;
}

std::string diff_hunks(std::string_view before, std::string_view after) {
  const std::vector<DiffLine> lines = align_lines(lines_with_ends(before), lines_with_ends(after));
  std::vector<bool> shown(lines.size());
  for (size_t i = 0; i < lines.size(); ++i) {
    if (lines[i].sign == ' ') continue;
    const size_t end = std::min(i + kContextLines + 1, lines.size());
    for (size_t near = i - std::min(i, kContextLines); near < end; ++near) shown[near] = true;
  }
  const auto range = [](size_t passed, size_t count) {
    return absl::StrCat(passed + (count > 0 ? 1 : 0), ",", count);
  };
  std::string out;
  size_t old_passed = 0;
  size_t new_passed = 0;
  for (size_t i = 0; i < lines.size();) {
    const bool in_hunk = shown[i];
    std::string hunk;
    size_t old_count = 0;
    size_t new_count = 0;
    for (; i < lines.size() && shown[i] == in_hunk; ++i) {
      if (lines[i].sign != '+') ++old_count;
      if (lines[i].sign != '-') ++new_count;
      if (in_hunk) append_diff_line(hunk, lines[i]);
    }
    if (in_hunk) {
      absl::StrAppend(&out, "@@ -", range(old_passed, old_count), " +", range(new_passed, new_count), " @@\n",
                      hunk);
    }
    old_passed += old_count;
    new_passed += new_count;
  }
  return out;
}

}  // namespace muster
