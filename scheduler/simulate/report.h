// The results of one input under one config or several, as one HTML file with plots.
#pragma once

#include <span>
#include <string>

#include <absl/status/status.h>

#include "scheduler/simulate/simulation.h"

namespace muster::simulate {

// Each result has a title. `source` names the input.
std::string as_report(std::span<const Result> results, std::span<const std::string> titles, Input::Mode mode,
                      std::string_view source);

// Refuses a path that holds anything but an earlier report or an empty file, or whose folder is missing.
absl::Status check_report_path(const std::string& path);
absl::Status write_report(const std::string& path, std::string_view report);

}  // namespace muster::simulate
