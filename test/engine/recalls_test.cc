#include <catch2/catch_test_macros.hpp>

#include "test/engine/world.h"

namespace muster::testing {
namespace {

// The binder has the Plan, and has yet to answer.
struct UnderWay {
  void decide() { decision = world.engine.run(world.now); }
  std::vector<std::string> recalled() {
    std::vector<std::string> pods;
    while (world.engine.due() <= world.now) {
      for (const Recall& recall : world.engine.run(world.now).recalls) pods.push_back(recall.pod.name);
    }
    return pods;
  }

  World world{{.queues = {queue("default", "", "gpu=4")}}};
  Plan decision;
};

}  // namespace

TEST_CASE_METHOD(UnderWay, "a placement is recalled once its room is gone, and only then") {
  world.add(node("a", "gpu=4"), pod("p", "gpu=2"));
  decide();
  REQUIRE(decision.starts.size() == 1);
  auto foreign = [](const char* asks) {
    return pod("foreign", asks).on("a").with([](PodInfo& p) { p.scheduler = Name("other"); });
  };
  std::vector<std::string> expected = {"p"};
  SECTION("another scheduler takes it") { world.add(foreign("gpu=3")); }
  SECTION("the node goes") { world.engine.apply(Remove<NodeInfo>{node("a")}); }
  SECTION("the node shrinks") { world.add(node("a", "gpu=1")); }
  SECTION("the node is tainted") { world.add(node("a", "gpu=4").taint("broken:NoSchedule")); }
  SECTION("the limit is lowered") { world.configure({.queues = {queue("default", "", "gpu=1")}}); }
  SECTION("another scheduler takes only the rest") {
    world.add(foreign("gpu=2"));
    expected.clear();
  }
  CHECK(recalled() == expected);
}

TEST_CASE_METHOD(UnderWay,
                 "evictions are recalled when their gang is deleted, but not when a better one takes over") {
  world.add(node("a", "gpu=2"), pod("victim", "gpu=2").on("a"), pod("urgent", "gpu=2").rank(10));
  decide();
  REQUIRE(decision.preemptions.size() == 1);
  SECTION("deleted") {
    world.remove("urgent");
    CHECK(recalled() == std::vector<std::string>{"urgent"});
  }
  SECTION("displaced") {
    world.add(pod("more-urgent", "gpu=2").rank(20));
    CHECK(recalled().empty());
  }
}

}  // namespace muster::testing
