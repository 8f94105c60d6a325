// Reads a table by its columns' names, from CSV as people and spreadsheets save it.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/simulate/files.h"

namespace muster::simulate {

inline constexpr size_t kMaxCsvBytes = size_t{1024} << 20;

// As with a config's Fields, a getter that meets a wrong value records the error and returns nothing.
class CsvReader {
 public:
  using Columns = std::vector<std::string_view>;

  // The header is the first row that names all `required` columns. `file` must outlive the reader.
  CsvReader(const File& file, const Columns& required, const Columns& optional);

  // Moves to the next row that is not empty. False at the end, and after an error.
  bool next();
  int line() const { return row_line_; }
  const absl::Status& status() const { return status_; }
  bool has(std::string_view column) const { return positions_.contains(column); }
  const std::vector<std::string>& unknown_columns() const { return unknown_; }

  // Empty if the cell is, which is an error in a required column.
  std::string text(std::string_view column);
  std::optional<int64_t> number(std::string_view column, int64_t min, int64_t max);
  void fail(std::string_view column, std::string_view problem);

 private:
  void find_header();
  bool read_row();
  bool read_quoted(std::string& cell);

  const File& file_;
  Columns required_;
  std::string_view rest_;
  char separator_ = ',';
  int next_line_ = 1;
  int row_line_ = 1;
  std::vector<std::string> cells_;
  size_t width_ = 0;  // Up to the header's last name.
  std::map<std::string_view, size_t> positions_;
  std::vector<std::string> unknown_;
  absl::Status status_;
};

}  // namespace muster::simulate
