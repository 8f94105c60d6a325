// The fuzzers' first inputs have to be well formed, or they would never get past the parser's first line.
// Those named `found-*` once broke something, and need only be survived.

#include <filesystem>
#include <fstream>

#include <catch2/catch_test_macros.hpp>

#include "test/fuzz/targets.h"
#include "test/paths/paths.h"

namespace muster::fuzz {

TEST_CASE("each fuzzer accepts its seeds, and survives what it has found") {
  for (const auto& [name, target] : targets()) {
    int seeds = 0;
    for (const auto& file : std::filesystem::directory_iterator(in_sources("test/fuzz/seeds/" + name))) {
      INFO(file.path());
      std::ifstream stream(file.path(), std::ios::binary);
      const bool accepted = target(std::string(std::istreambuf_iterator(stream), {}));
      CHECK((accepted || file.path().filename().string().starts_with("found-")));
      seeds += accepted ? 1 : 0;
    }
    INFO(name);
    CHECK(seeds > 0);
  }
}

}  // namespace muster::fuzz
