#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/engine/world.h"

namespace muster::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using Counts = std::map<std::string, int>;

Config reserving(std::vector<QueueSpec> queues = {}) {
  return {.queues = std::move(queues), .sharing = {.reserve_after = absl::Minutes(5)}};
}

// Nodes of one GPU, named after the rack.
std::vector<NodeInfo> rack(const std::string& name, int size, std::string_view zone = "z") {
  std::vector<NodeInfo> nodes;
  nodes.reserve(size);
  for (int i = 0; i < size; ++i)
    nodes.push_back(node(absl::StrCat(name, i), "gpu=1").label(absl::StrCat("rack=", name, ",zone=", zone)));
  return nodes;
}

// One letter for each rank.
std::string racks_of(const World& world, std::string_view gang, int size) {
  std::string racks;
  for (int i = 0; i < size; ++i) racks += world.node_of(absl::StrCat(gang, "-", i)).substr(0, 1);
  return racks;
}

}  // namespace

TEST_CASE("room is held for a gang that has waited, and lent to what ends in time") {
  World world(reserving());
  world.add(node("n", "gpu=8"), pod("running", "gpu=4").on("n").runs_for(absl::Hours(1)),
            pod("big", "gpu=4").gang("big", 2).times(2));
  world.wait(absl::Minutes(6));
  CHECK_THAT(world.why("big-0"), ContainsSubstring("Unschedulable") &&
                                     ContainsSubstring("expected to start by 2001-09-09T02:47:00Z"));
  CHECK(world.waits.at("big-0").nominated_node.empty());

  world.add(pod("long", "gpu=1").runs_for(absl::Hours(1)), pod("open", "gpu=1"),
            pod("pinned", "gpu=1").runs_for(absl::Minutes(1)).pinned(),
            pod("short", "gpu=1").runs_for(absl::Minutes(10)));
  CHECK(world.run() == std::vector<std::string>{"short"});
  CHECK_THAT(world.why("long"), ContainsSubstring("reserved"));

  SECTION("the gang starts when the room is free") {
    world.remove("running");
    world.remove("short");
    CHECK(world.run() == std::vector<std::string>{"big-0", "big-1"});
  }
  SECTION("a pod that overstays is evicted only once that starts the gang") {
    world.wait(absl::Minutes(20));
    CHECK(world.evicted.empty());
    world.remove("running");
    world.run();
    CHECK_THAT(world.evicted.at("short"), ContainsSubstring("past its max-runtime of 10m"));
    world.finish_evictions();
    CHECK(world.run().size() == 2);
  }
  SECTION("the hold yields to a gang that could have evicted the holder, and then goes on") {
    world.add(pod("urgent", "gpu=2").rank(9));
    CHECK(world.run() == std::vector<std::string>{"urgent"});
    CHECK(world.evicted.empty());
    CHECK_THAT(world.why("big-0"), ContainsSubstring("reserved for it as it comes free"));
  }
  SECTION("after a restart the holder goes first, although its queue would not") {
    World restarted(reserving());
    restarted.now = world.now;
    restarted.add(node("n", "gpu=8"), world.pods.at("running"), pod("hungry", "gpu=1").in("other"));
    for (const char* name : {"big-0", "big-1"}) {
      PodInfo member = world.pods.at(name);
      member.revision.condition = world.waits.at(name);
      restarted.engine.apply(Set<PodInfo>{member});
    }
    CHECK(restarted.run().empty());
  }
  SECTION("the hold ends with the gang") {
    world.remove("big-0");
    CHECK(world.run().size() == 2);
  }
}

TEST_CASE("a pod that runs past the holder's start takes only what the holder will not need") {
  World world(reserving());
  world.add(node("n", "gpu=8"), pod("running", "gpu=4").on("n").runs_for(absl::Hours(1)),
            pod("big", "gpu=6"));
  world.wait(absl::Minutes(6));
  world.add(pod("long", "gpu=1").runs_for(absl::Hours(5)).times(4));
  CHECK(world.run().size() == 2);
  world.remove("running");
  CHECK(world.run() == std::vector<std::string>{"big"});
}

TEST_CASE("held room takes nothing from the quota that a protected pod needs") {
  World world(reserving({queue("team", "gpu=4")}));
  world.add(node("large", "gpu=8"), node("small", "gpu=2"), pod("running", "gpu=8").on("large"),
            pod("big", "gpu=8").queue("team"));
  world.wait(absl::Minutes(6));
  world.add(pod("notebook", "gpu=1").queue("team").pinned());
  CHECK(world.run().size() == 1);
}

TEST_CASE("a hold that gains nothing for a day lapses") {
  World world(reserving());
  world.add(node("n", "gpu=2"), pod("service", "gpu=1").on("n"), pod("big", "gpu=2"));
  world.wait(absl::Minutes(6));
  world.add(pod("small", "gpu=1"));
  world.wait(absl::Hours(23));
  CHECK(world.bound("small") == 0);
  world.wait(absl::Hours(1));
  CHECK(world.bound("small") == 1);
}

TEST_CASE("no room is held for a gang that could not use it") {
  const struct {
    const char* name;
    std::vector<PodInfo> gang;
  } rows[] = {
      {"larger than the cluster", pod("big", "gpu=2").gang("big", 2).times(2)},
      {"short of members", pod("big", "gpu=1").gang("big", 2).times(1)},
      {"above its limit", pod("big", "gpu=2").queue("capped").times(1)},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    World world(reserving({queue("capped", "", "gpu=1")}));
    world.add(node("n", "gpu=2"), pod("service", "gpu=1").on("n"), row.gang);
    world.wait(absl::Hours(1));
    world.add(pod("small", "gpu=1"));
    CHECK(world.run().size() == 1);
  }
}

TEST_CASE("room is held under a queue's limit too") {
  World world(reserving({queue("team", "", "gpu=2")}));
  world.add(node("n", "gpu=8"), pod("first", "gpu=1").queue("team").on("n"),
            pod("big", "gpu=2").queue("team"));
  world.wait(absl::Minutes(6));
  world.add(pod("small", "gpu=1").queue("team"));
  CHECK(world.run().empty());
  CHECK_THAT(world.why("small"), ContainsSubstring("limit") && ContainsSubstring("reserved"));
  world.remove("first");
  CHECK(world.run() == std::vector<std::string>{"big"});
}

TEST_CASE("a holder takes the nodes that are free soonest, and moves to ones that come free") {
  World world(reserving());
  world.add(rack("n", 4));
  for (int i = 0; i < 4; ++i)
    world.add(pod(absl::StrCat("job", i), "gpu=1").on(absl::StrCat("n", i)).runs_for(absl::Hours(4 - i)));
  world.add(pod("big", "gpu=1").gang("big", 2).times(2));
  world.wait(absl::Minutes(6));
  CHECK_THAT(world.why("big-0"), ContainsSubstring("2001-09-09T03:47:00Z"));
  world.add(pod("small", "gpu=1"));
  world.remove("job0");
  CHECK(world.run().empty());
  CHECK_THAT(world.why("big-0"), ContainsSubstring("2001-09-09T02:47:00Z"));
}

TEST_CASE("a gang takes the tightest domain that fits, with neighbouring ranks together") {
  const struct {
    const char* required;
    const char* preferred;
    int size;
    const char* racks;
  } rows[] = {
      {"rack", "", 2, "bb"},         {"rack", "", 3, "ccc"},      {"rack", "", 7, ""},
      {"", "rack", 5, "aaaaa"},      {"", "rack", 8, "aaaaaabb"}, {"", "rack", 12, "aaaaaaccccbb"},
      {"zone", "rack", 6, "aaaaaa"}, {"zone", "rack", 9, ""},     {"row", "", 1, ""},
  };
  for (const auto& row : rows) {
    INFO(row.required << "/" << row.preferred << " " << row.size);
    World world;
    world.add(rack("a", 6, "z1"), rack("b", 2, "z1"), rack("c", 4, "z2"),
              pod("g", "gpu=1").gang("g", row.size).within(row.required, row.preferred).times(row.size));
    world.run();
    CHECK(racks_of(world, "g", row.size) == row.racks);
    if (world.bound("g") == 0) CHECK_THAT(world.why("g-0"), ContainsSubstring(row.required));
  }
}

TEST_CASE("a started gang grows and is repaired only in its required domain") {
  World world;
  world.add(rack("a", 3), rack("b", 2), pod("g", "gpu=1").gang("g", 2).within("rack").times(4));
  world.run();
  CHECK(racks_of(world, "g", 4) == "aaa");
  CHECK_THAT(world.why("g-3"), ContainsSubstring(R"(2 node(s) had another value of "rack")"));
}

TEST_CASE("preemption frees one domain rather than the cheapest nodes") {
  for (const bool required : {true, false}) {
    World world;
    world.add(rack("a", 2), rack("b", 2));
    for (const char* name : {"a0", "b0", "a1", "b1"}) world.add(pod(name, "gpu=1").on(name));
    world.add(pod("g", "gpu=1").gang("g", 2).rank(1).within(required ? "rack" : "", "rack").times(2));
    world.run();
    CHECK(world.evicted.size() == 2);
    world.finish_evictions();
    world.run();
    CHECK(racks_of(world, "g", 2) == "bb");
  }
}

TEST_CASE("each role reaches its own minimum") {
  const PodInfo launcher = pod("launcher", "cpu=1").gang("g", 5).in_role("launcher", 1);
  const std::vector<PodInfo> workers = pod("worker", "gpu=1").gang("g", 5).in_role("worker", 4).times(8);
  World world;
  world.add(rack("n", 3), workers, launcher);
  CHECK(world.run().empty());
  world.add(rack("n", 6));
  world.run();
  CHECK(world.bound("launcher") == 1);
  CHECK(world.bound("worker") == 6);

  SECTION("only members that their role can spare go one by one") {
    world.add(pod("urgent", "gpu=1").rank(1).times(2));
    world.run();
    CHECK(world.evicted.size() == 2);
    world.add(pod("third", "gpu=1").rank(1));
    world.run();
    CHECK(world.evicted.size() == 7);
  }
  SECTION("other members do not stand in for a role that does not fit") {
    World other;
    other.add(rack("n", 8), workers, PodBuilder{launcher}.select("pool=none"));
    CHECK(other.run().empty());
  }
  SECTION("nor for one that is short of pods") {
    World other;
    other.add(rack("n", 8), workers, PodBuilder{launcher}.in_role("launcher", 2));
    CHECK(other.run().empty());
    CHECK_THAT(other.why("launcher"), ContainsSubstring(R"(1 of 2 members of role "launcher")"));
  }
}

TEST_CASE("a gang that has lapsed yields its room under a limit, on a node that the waiter cannot use") {
  World world({.queues = {queue("default", "", "gpu=1")}, .gang_grace_period = absl::Minutes(1)});
  world.add(node("a", "gpu=1"), node("b", "gpu=1").label("pool=b"));
  world.add(pod("bound", "gpu=1").gang("g", 2).on("a"), pod("missing", "gpu=1").gang("g", 2));
  world.add(pod("waiter", "gpu=1").select("pool=b"));
  world.wait(absl::Seconds(59));
  CHECK(world.evicted.empty());
  world.wait(absl::Seconds(2));
  CHECK(world.evicted.contains("bound"));
}

}  // namespace muster::testing
