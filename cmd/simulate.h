// `muster simulate`: reads the files, runs the engine on them, and prints what it decided.
#pragma once

#include <string>
#include <vector>

#include <absl/status/status.h>

namespace muster {

struct SimulateOptions {
  std::vector<std::string> files;
  std::string nodes;
  std::string pods;
  bool fill = false;
  std::vector<std::string> configs;
  std::vector<std::string> scheduler_names;
  std::string output = "table";
};

absl::Status run_simulate(const SimulateOptions& options);

}  // namespace muster
