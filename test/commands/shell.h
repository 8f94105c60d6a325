// A scratch folder with a shell in which `muster` is the binary and $root the source tree.
#pragma once

#include <set>
#include <string>

#include <absl/strings/str_cat.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/launcher/scheduler.h"
#include "test/paths/paths.h"

namespace muster::launcher {

using Catch::Matchers::ContainsSubstring;

struct Ran {
  int exit_code = 0;
  std::string out;
  std::string errors;
};

class Shell {
 public:
  Ran run(const std::string& script) {
    const std::string number = std::to_string(++runs_);
    const std::filesystem::path out = logs_.path() / ("out" + number);
    Process shell({"/bin/sh", "-c",
                   R"(cd "$1"; root=$2; exec </dev/null >"$3"; program=$0
                                       muster() { "$program" "$@"; }; )" +
                       script,
                   muster_program(), folder_.path(), in_sources("."), out},
                  logs_.path() / ("errors" + number));
    const int exit_code = shell.wait();
    return {exit_code, read_file(out), shell.log()};
  }

  Ran succeed(const std::string& script) {
    Ran ran = run(script);
    INFO(script << "\n" << ran.errors);
    REQUIRE(ran.exit_code == 0);
    return ran;
  }

  void write(const std::string& name, std::string_view text) const { folder_.write(name, text); }
  std::string read(const std::string& name) const { return read_file(folder_.path() / name); }
  std::set<std::string> files() const {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder_.path())) {
      names.insert(entry.path().filename());
    }
    return names;
  }

 private:
  ScratchFolder folder_;
  ScratchFolder logs_;
  int runs_ = 0;
};

}  // namespace muster::launcher
