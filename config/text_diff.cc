#include "config/text_diff.h"

#include <algorithm>
#include <optional>
#include <span>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

namespace muster {
namespace {

using TextLines = std::span<const std::string_view>;

constexpr size_t kContextLines = 3;
// Past this, all from the first change on is shown as replaced. Memory grows with its square.
constexpr int kMostEdits = 4000;

struct DiffLine {
  char sign;
  std::string_view text;
};

// The fewest deletions and insertions, by Myers' algorithm. Null if they are more than kMostEdits.
std::optional<std::vector<DiffLine>> shortest_edit(TextLines before, TextLines after) {
  // reached[edits][deleted] is how many old lines that many edits get past, of which `deleted` delete.
  std::vector<std::vector<int>> reached;
  const auto deletes = [&](int edits, int deleted) {
    return deleted == edits ||
           (deleted > 0 && reached[edits - 1][deleted - 1] >= reached[edits - 1][deleted]);
  };
  const auto after_edit = [&](int edits, int deleted) {
    if (edits == 0) return 0;
    return deletes(edits, deleted) ? reached[edits - 1][deleted - 1] + 1 : reached[edits - 1][deleted];
  };
  const auto trace_back = [&](int edits, int deleted) {
    std::vector<DiffLine> lines;
    for (;; --edits) {
      const int start = after_edit(edits, deleted);
      for (int row = reached[edits][deleted]; row > start; --row) lines.push_back({' ', before[row - 1]});
      if (edits == 0) break;
      if (deletes(edits, deleted)) {
        lines.push_back({'-', before[start - 1]});
        --deleted;
      } else {
        lines.push_back({'+', after[start + edits - (2 * deleted) - 1]});
      }
    }
    std::ranges::reverse(lines);
    return lines;
  };
  for (int edits = 0; edits <= kMostEdits; ++edits) {
    reached.emplace_back();
    for (int deleted = 0; deleted <= edits; ++deleted) {
      int row = after_edit(edits, deleted);
      int column = row + edits - (2 * deleted);
      for (; row < std::ssize(before) && column < std::ssize(after) && before[row] == after[column]; ++column)
        ++row;
      reached.back().push_back(row);
      if (row == std::ssize(before) && column == std::ssize(after)) return trace_back(edits, deleted);
    }
  }
  return std::nullopt;
}

std::vector<DiffLine> align_lines(TextLines before, TextLines after) {
  if (std::optional<std::vector<DiffLine>> lines = shortest_edit(before, after)) return *std::move(lines);
  const size_t same = std::ranges::mismatch(before, after).in1 - before.begin();
  std::vector<DiffLine> lines;
  lines.reserve(before.size() + after.size() - same);
  for (size_t i = 0; i < before.size(); ++i) lines.push_back({i < same ? ' ' : '-', before[i]});
  for (const std::string_view line : after.subspan(same)) lines.push_back({'+', line});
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
