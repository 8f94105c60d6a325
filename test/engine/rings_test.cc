#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/engine/world.h"

namespace muster::testing {

namespace {

struct Rivals {
  Rivals() { world.add(node("n", "gpu=2")); }

  std::string add(const char* job, const char* requests, const char* queue_name, int priority) {
    std::string name = absl::StrCat(job, "-", ++made);
    world.add(pod(name, requests).queue(queue_name).rank(priority).owned_by(job));
    world.run();
    world.finish_evictions();
    world.run();
    return name;
  }

  World world{{.queues = {queue("a", "gpu=1"), queue("b", "gpu=2")}}};
  int made = 0;
};

}  // namespace

TEST_CASE_METHOD(Rivals, "a job that often evicts and seldom loses is never paused") {
  for (int round = 0; round < 20; ++round) {
    const std::string covered = add("covered", "gpu=1", "a", 0);
    const std::string greedy = add("greedy", "gpu=2", "a", 9);
    REQUIRE(world.evicted.contains(covered));
    world.remove(round % 3 == 0 ? add("owner", "gpu=2", "b", 0) : greedy);
    world.wait(round % 3 == 0 ? absl::Minutes(1) : absl::Minutes(40));
  }
}

TEST_CASE_METHOD(Rivals, "a job that keeps losing what it evicts for is paused, unless its quota covers it") {
  for (int round = 0; round < 3; ++round) {
    const std::string covered = add("covered", "gpu=1", "a", 0);
    const std::string greedy = add("greedy", "gpu=2", "a", 9);
    REQUIRE(world.evicted.contains(covered));
    world.remove(add("owner", "gpu=2", "b", 0));
    REQUIRE(world.evicted.contains(greedy));
  }
  const std::string covered = add("covered", "gpu=1", "a", 0);
  const std::string greedy = add("greedy", "gpu=2", "a", 9);
  CHECK_THAT(world.why(greedy),
             Catch::Matchers::ContainsSubstring("evicts nobody until 2001-09-09T01:51:00Z"));
  world.wait(absl::Minutes(3));
  CHECK_FALSE(world.evicted.contains(covered));

  SECTION("the pause ends") { world.wait(absl::Minutes(1)); }
  SECTION("its quota grows") {
    world.configure({.queues = {queue("a", "gpu=3"), queue("b")}});
    world.run();
  }
  CHECK(world.evicted.contains(covered));
}

}  // namespace muster::testing
