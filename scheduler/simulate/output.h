// A simulation's result, as JSON or as tables to read.
#pragma once

#include <span>
#include <string>

#include "scheduler/simulate/simulation.h"

namespace muster::simulate {

std::string as_json(const Result& result);
// The first few pods of each list, and a summary.
std::string as_tables(const Result& result, Input::Mode mode);
// The summaries side by side, each under its title.
std::string as_comparison(std::span<const Result> results, std::span<const std::string> titles,
                          Input::Mode mode);

}  // namespace muster::simulate
