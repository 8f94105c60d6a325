// Runs `muster simulate` in a scratch folder, as a user would from a shell.
#pragma once

#include <map>
#include <string>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/launcher/scheduler.h"
#include "test/paths/paths.h"

namespace muster::launcher {

using Catch::Matchers::ContainsSubstring;

struct Simulated {
  int exit_code = 0;
  std::string out;
  std::string errors;

  // Of JSON output: `a@node -evicted ?waiting`, less the default namespace.
  std::string decisions() const {
    INFO(errors);
    REQUIRE(exit_code == 0);
    const Json json = parse_json(out);
    std::vector<std::string> words;
    for (const auto& [list, sign] : {std::pair("placements", ""), {"evictions", "-"}, {"waiting", "?"}}) {
      for (const Json& entry : json[list].items()) {
        words.push_back(absl::StrCat(sign, absl::StripPrefix(entry["pod"].as_string(), "default/"),
                                     entry["node"].is_null() ? "" : "@", entry["node"].as_string()));
      }
    }
    return absl::StrJoin(words, " ");
  }
};

inline Simulated simulate(const std::string& arguments,
                          const std::map<std::string, std::string>& files = {}) {
  const ScratchFolder folder;
  for (const auto& [name, text] : files) folder.write(name, text);
  Process shell({"/bin/sh", "-c", R"(cd "$1" && examples=$2 && exec "$0" simulate )" + arguments + " >out",
                 muster_program(), folder.path(), in_sources("examples")},
                folder.path() / "errors");
  const int exit_code = shell.wait();
  return {exit_code, read_file(folder.path() / "out"), shell.log()};
}

}  // namespace muster::launcher
