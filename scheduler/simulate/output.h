// A simulation's result, as JSON or as tables to read.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "scheduler/simulate/simulation.h"

namespace muster::simulate {

using TextRow = std::vector<std::string>;

// Rows of a label and a value for each result.
std::vector<TextRow> summary_rows(std::span<const Result> results, Input::Mode mode);
// Whether there is a wait to speak of: in a replay, or where some pod that is left waiting has an age.
bool has_waits(std::span<const Result> results, Input::Mode mode);

std::string as_json(const Result& result);
// The first few pods of each list, and a summary.
std::string as_tables(const Result& result, Input::Mode mode);
// The summaries side by side, each under its title.
std::string as_comparison(std::span<const Result> results, std::span<const std::string> titles,
                          Input::Mode mode);

}  // namespace muster::simulate
