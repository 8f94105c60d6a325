// A plugin table with one plugin of each sort, and short ways to write documents.
#pragma once

#include <string>

#include <absl/strings/str_cat.h>
#include <catch2/catch_test_macros.hpp>

#include "config/config.h"

namespace muster {

inline ConfigContext context() {
  static const std::vector<PluginTraits> plugins = {
      {.name = "NodePorts", .guards = true},
      {.name = "TaintToleration", .scores = true, .guards = true},
      {.name = "NodeResourcesFit",
       .scores = true,
       .guards = true,
       .strategies = {"MostAllocated", "LeastAllocated"}},
      {.name = "GpuPacking", .scores = true, .strategies = {"BinPack", "Spread"}},
      {.name = "GpuSharing", .guards = true},
      {.name = "FairShare", .per_shard = false},
  };
  return {.plugins = plugins, .scheduler_names = {"muster", "batch"}};
}

// Five lines: the name is on the third and the spec on the fourth.
inline std::string document(std::string_view kind, std::string_view name, std::string_view spec) {
  return absl::StrCat("apiVersion: muster.scheduler/v1\nkind: ", kind, "\nmetadata: {name: ", name,
                      "}\nspec: {", spec, "}\n---\n");
}
inline std::string queue(std::string_view spec) { return document("Queue", "q", spec); }
inline std::string shard(std::string_view spec) { return document("SchedulingShard", "s", spec); }
inline std::string scheduler(std::string_view spec) { return document("SchedulerConfig", "", spec); }

inline Config parsed(std::string_view text) {
  const absl::StatusOr<Config> config = parse_config(text, "f", context());
  REQUIRE(config.status().ToString() == "OK");
  return *config;
}

inline std::string error_in(std::string_view text) {
  return std::string(parse_config(text, "f", context()).status().message());
}

}  // namespace muster
