#include "scheduler/simulate/csv.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include "config/messages.h"

namespace muster::simulate {
namespace {

constexpr int kMaxRowsAboveHeader = 50;
constexpr size_t kMaxColumns = 16'384;  // A spreadsheet's.

// `CPU Milli` and `cpuMilli` both name `cpu_milli`.
std::string column_key(std::string_view name) {
  std::string key = absl::AsciiStrToLower(name);
  std::erase_if(key, [](char c) { return !absl::ascii_isalnum(c); });
  return key;
}

std::string trimmed(std::string_view cell) {
  constexpr std::string_view kNoBreakSpace = "\u00A0";
  for (size_t before = 0; before != cell.size();) {
    before = cell.size();
    cell =
        absl::StripSuffix(absl::StripPrefix(absl::StripAsciiWhitespace(cell), kNoBreakSpace), kNoBreakSpace);
  }
  return std::string(cell);
}

// pandas writes `12.0` in a column with gaps, and R writes `1e+05`. `12.000` could mean twelve thousand.
std::optional<int64_t> whole_number(std::string_view cell) {
  int64_t value = 0;
  if (absl::SimpleAtoi(absl::StripSuffix(cell, cell.ends_with(".00") ? ".00" : ".0"), &value)) return value;
  constexpr double kLargestExact = 0x1p53;
  double real = 0;
  const bool has_exponent = cell.find_first_of("eE") != std::string_view::npos &&
                            cell.find_first_not_of("0123456789.eE+") == std::string_view::npos;
  if (!has_exponent || !absl::SimpleAtod(cell, &real) || real > kLargestExact || real != std::floor(real))
    return std::nullopt;
  return static_cast<int64_t>(real);
}

}  // namespace

CsvReader::CsvReader(const File& file, const Columns& required, const Columns& optional)
    : file_(file), required_(required) {
  if (file.text.contains('\0')) {
    fail("", "the file is not UTF-8 text; if it is UTF-16 or a workbook, save it as CSV in UTF-8");
    return;
  }
  find_header();
  if (!status_.ok()) return;
  Columns known = required;
  known.append_range(optional);
  for (size_t i = 0; i < cells_.size(); ++i) {
    if (cells_[i].empty()) continue;
    width_ = i + 1;
    const auto column = std::ranges::find(known, column_key(cells_[i]), column_key);
    if (column == known.end()) {
      unknown_.push_back(cells_[i]);
    } else if (!positions_.emplace(*column, i).second) {
      fail(*column, "the header names this column twice");
    }
  }
}

void CsvReader::find_header() {
  Columns fewest_missing = required_;
  int nearest_line = 1;
  for (const char separator : {',', ';', '\t', '|'}) {
    separator_ = separator;
    rest_ = file_.text;
    next_line_ = 1;
    for (int row = 0; row <= kMaxRowsAboveHeader && read_row(); ++row) {
      Columns missing = required_;
      std::erase_if(missing, [&](std::string_view name) {
        return std::ranges::contains(cells_, column_key(name), column_key);
      });
      if (missing.empty()) return;
      if (missing.size() >= fewest_missing.size()) continue;
      fewest_missing = missing;
      nearest_line = row_line_;
    }
    if (cells_.size() > kMaxColumns) return;
    status_ = absl::OkStatus();
  }
  row_line_ = nearest_line;
  fail("", absl::StrCat("the header lacks the column(s) ", absl::StrJoin(fewest_missing, ", ")));
}

bool CsvReader::read_quoted(std::string& cell) {
  do {
    const size_t end = rest_.find('"');
    if (end == std::string_view::npos) {
      fail("", "a quote in this row is never closed");
      return false;
    }
    next_line_ += static_cast<int>(std::ranges::count(rest_.substr(0, end), '\n'));
    // Of a doubled quote, one is kept.
    cell.append(rest_.substr(0, rest_.substr(end).starts_with("\"\"") ? end + 1 : end));
    rest_.remove_prefix(end + 1);
  } while (absl::ConsumePrefix(&rest_, "\""));
  return true;
}

bool CsvReader::read_row() {
  if (rest_.empty()) return false;
  cells_.clear();
  row_line_ = next_line_++;
  const std::string ends = {separator_, '\r', '\n'};
  do {
    std::string cell;
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (absl::ConsumePrefix(&rest_, "\"") && !read_quoted(cell)) return false;
    const std::string_view bare = rest_.substr(0, rest_.find_first_of(ends));
    rest_.remove_prefix(bare.size());
    cells_.push_back(trimmed(cell.append(bare)));
    if (cells_.size() > kMaxColumns) {
      fail("", absl::StrCat("the row is past the limit of ", kMaxColumns, " columns"));
      return false;
    }
  } while (absl::ConsumePrefix(&rest_, std::string_view(&separator_, 1)));
  rest_ = absl::StripPrefix(absl::StripPrefix(rest_, "\r"), "\n");
  return true;
}

bool CsvReader::next() {
  while (status_.ok() && read_row()) {
    const size_t written = cells_.size();
    while (!cells_.empty() && cells_.back().empty()) cells_.pop_back();
    if (cells_.empty()) continue;
    if (written == 1 && cells_.front().starts_with("```")) fail("", "remove the Markdown fence");
    if (written < width_ || cells_.size() > width_) {
      fail("", absl::StrCat("the row has ", written, " field(s), and the header has ", width_));
    }
    cells_.resize(width_);
    return status_.ok();
  }
  return false;
}

std::string CsvReader::text(std::string_view column) {
  const auto position = positions_.find(column);
  if (position == positions_.end()) return "";
  const std::string& cell = cells_[position->second];
  if (cell.empty() && std::ranges::contains(required_, column)) fail(column, "is empty");
  return cell;
}

std::optional<int64_t> CsvReader::number(std::string_view column, int64_t min, int64_t max) {
  const std::string cell = text(column);
  if (cell.empty()) return std::nullopt;
  if (const std::optional<int64_t> value = whole_number(cell); value && *value >= min && *value <= max)
    return value;
  fail(column, absl::StrCat("must be a whole number from ", min, " to ", max, " in plain digits, not ",
                            in_quotes(cell)));
  return std::nullopt;
}

void CsvReader::fail(std::string_view column, std::string_view problem) {
  status_.Update(located_error(file_.name, row_line_, column, problem));
}

}  // namespace muster::simulate
