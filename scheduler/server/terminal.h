// Text for a terminal.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

namespace muster {

// A name from the cluster must not steer the terminal.
inline std::string for_terminal(std::string_view text) {
  return absl::StrReplaceAll(absl::CHexEscape(text), {{"\\\"", "\""}, {"\\'", "'"}});
}

using TableLine = std::vector<std::string>;

// The first line is the widest.
inline std::string in_columns(const std::vector<TableLine>& lines) {
  std::vector<size_t> widths(lines.front().size());
  for (const TableLine& line : lines) {
    for (size_t i = 0; i < line.size(); ++i) widths[i] = std::max(widths[i], line[i].size());
  }
  std::string text;
  for (const TableLine& line : lines) {
    std::string padded;
    for (size_t i = 0; i < line.size(); ++i)
      padded.append(line[i]).append(widths[i] - line[i].size() + 2, ' ');
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(padded), "\n");
  }
  return text;
}

}  // namespace muster
