#include <ranges>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/engine/world.h"

namespace muster::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using Names = std::vector<std::string>;

Names evicted(const World& world) { return world.evicted | std::views::keys | std::ranges::to<Names>(); }

PodBuilder on(const char* node, const char* name, int gpus = 1) {
  return pod(name, absl::StrCat("gpu=", gpus)).on(node);
}
PodBuilder urgent(int gpus, const char* name = "urgent") {
  return pod(name, absl::StrCat("gpu=", gpus)).rank(10);
}

Set<BudgetInfo> budget(int allowed, const char* name = "budget") {
  return {{.ns = Name("default"), .name = Name(name), .selector = selector("app=db"), .allowed = allowed}};
}

Config evicting(EvictionPolicy::Scope scope) {
  Config config;
  config.evict = scope;
  return config;
}

}  // namespace

TEST_CASE("victims are the cheapest that let the gang start, and none could be spared") {
  const Config queues{.queues = {queue("mine", "", "gpu=2"), queue("theirs")}};
  const PodInfo filler = on("b", "filler", 2).rank(10);
  // Nodes a and b have two GPUs each. Pods are listed oldest first.
  const struct {
    const char* name;
    std::vector<PodInfo> pods;
    Names victims;
    Config config;
  } rows[] = {
      {"lowest priority first", {on("a", "low").rank(1), on("a", "mid").rank(2), filler, urgent(1)}, {"low"}},
      {"then the youngest", {on("a", "old"), on("a", "young"), filler, urgent(1)}, {"young"}},
      {"never an equal", {on("a", "equal", 2).rank(10), filler, urgent(1)}, {}},
      {"nobody who would not help",
       {on("a", "large", 2).rank(5), on("b", "small"), on("b", "equal").rank(10), urgent(2)},
       {"large"}},
      {"nobody for a gang that still would not fit",
       {on("a", "low", 2), filler, urgent(2, "urgent-0").gang("g", 2), urgent(2, "urgent-1").gang("g", 2)},
       {}},
      {"for a whole gang",
       {on("a", "x", 2), on("b", "y", 2), urgent(2, "urgent-0").gang("g", 2),
        urgent(2, "urgent-1").gang("g", 2)},
       {"x", "y"}},
      {"nobody for an elastic member",
       {on("a", "low", 2), on("b", "first", 2).rank(10).gang("g", 1), urgent(2).gang("g", 1)},
       {}},
      {"a gang goes whole",
       {on("a", "g0", 2).gang("g", 2), on("b", "g1", 2).gang("g", 2), urgent(1)},
       {"g0", "g1"}},
      {"an elastic member before a younger pod",
       {on("a", "g0").gang("g", 1), on("a", "g1").gang("g", 1), on("b", "lone", 2), urgent(1)},
       {"g1"}},
      {"whichever elastic members are in the way",
       {on("a", "g0").gang("g", 1), on("b", "g1").gang("g", 1), on("b", "g2").gang("g", 1),
        on("a", "g3").gang("g", 1), urgent(2)},
       {"g1", "g2"}},
      {"no part of a gang with a protected member",
       {on("a", "g0", 2).gang("g", 2),
        on("b", "g1", 2).gang("g", 2).with([](PodInfo& p) { p.preemptible = false; }), urgent(1)},
       {}},
      {"no mirror pod",
       {on("a", "static", 2).with([](PodInfo& p) { p.mirror = true; }), filler, urgent(1)},
       {}},
      {"preemptionPolicy: Never",
       {on("a", "low", 2), filler, urgent(1).with([](PodInfo& p) { p.preempts = false; })},
       {}},
      {"not another scheduler's", {on("a", "low", 2).foreign(), filler, urgent(1)}, {}},
      {"unless evict is all",
       {on("a", "low", 2).foreign(), filler, urgent(1)},
       {"low"},
       evicting(EvictionPolicy::Scope::kAll)},
      {"evict: none", {on("a", "low", 2), filler, urgent(1)}, {}, evicting(EvictionPolicy::Scope::kNone)},
      {"another namespace's", {on("a", "low", 2).in("other"), filler, urgent(1)}, {"low"}},
      {"not another declared queue's",
       {on("a", "low", 2).queue("theirs"), filler, urgent(1).queue("mine")},
       {},
       queues},
      {"its own queue's, to get under the limit",
       {on("a", "old").queue("mine"), on("a", "young").queue("mine"), urgent(1).queue("mine")},
       {"young"},
       queues},
      {"the pod that holds its port",
       {pod("server").port(80).on("a"), pod("other").on("a"), filler, urgent(1).port(80)},
       {"server"}},
      {"the pod that shuns it",
       {pod("loner").away_from("app=x", "kubernetes.io/hostname").on("a"), pod("other").on("a"), filler,
        urgent(1).label("app=x")},
       {"loner"}},
      {"not the pod that it must be near",
       {on("a", "other"), on("a", "db").label("app=db"), filler,
        urgent(1).near("app=db", "kubernetes.io/hostname")},
       {"other"}},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    World world(row.config);
    world.add(node("a", "gpu=2"), node("b", "gpu=2"), row.pods);
    CHECK(world.run().empty());
    CHECK(evicted(world) == row.victims);
    world.finish_evictions();
    CHECK(world.run().empty() == row.victims.empty());
    CHECK(evicted(world) == row.victims);
  }
}

TEST_CASE("freed room is held for the gang that freed it, which binds once its victims are gone") {
  World world;
  world.add(node("a", "gpu=2"), on("a", "x"), on("a", "y"), urgent(2));
  world.run();
  CHECK(world.evicted.at("x") ==
        "Preempted on node a for pod default/urgent: its priority of 10 is above this pod's 0.");
  CHECK(world.waits.at("urgent").nominated_node == Name("a"));
  world.add(pod("thief", "gpu=1"));
  world.remove("x");
  CHECK(world.run().empty());
  CHECK_THAT(world.why("thief"), ContainsSubstring("Room that it could use is reserved for another gang."));

  SECTION("in the same process") {
    world.remove("y");
    CHECK(world.run() == Names{"urgent"});
  }
  SECTION("after a restart, even against a queue that is further below its share") {
    World restarted({.queues = {queue("hungry")}});
    restarted.add(node("a", "gpu=2"), pod("thief", "gpu=1").queue("hungry"), world.pods.at("y"),
                  world.pods.at("urgent"));
    CHECK(restarted.run().empty());
    CHECK(restarted.evicted.empty());
    restarted.remove("y");
    CHECK(restarted.run() == Names{"urgent"});
  }
  SECTION("until muster no longer serves the gang's scheduler name") {
    world.engine.configure(policy_of({}, {Name("other")}), make_profiles({}));
    CHECK(world.run().empty());
    CHECK(world.engine.cluster().nominated().empty());
  }
  SECTION("until the gang fits elsewhere") {
    world.add(node("b", "gpu=2"));
    CHECK(world.run() == Names{"urgent", "thief"});
    CHECK(world.node_of("thief") == "a");
  }
  SECTION("until a victim outlives its grace period by a minute") {
    world.now += absl::Seconds(89);
    CHECK(world.run().empty());
    world.now += absl::Seconds(1);
    CHECK(world.run() == Names{"thief"});
    CHECK(world.waits.at("urgent").nominated_node.empty());
  }
  SECTION("until a gang that outranks the holder takes it") {
    world.add(pod("emergency", "gpu=1").rank(20));
    CHECK(world.run().front() == "emergency");
    CHECK(world.waits.at("urgent").nominated_node.empty());
  }
}

TEST_CASE("two gangs that preempt on one node evict no more than both need") {
  World world;
  world.add(node("a", "gpu=4"), on("a", "low").times(4), urgent(1).times(2));
  world.run();
  CHECK(evicted(world) == Names{"low-2", "low-3"});
  world.finish_evictions();
  CHECK(world.run().size() == 2);
}

TEST_CASE("a refused eviction ends the hold, and another victim is found") {
  World world;
  world.refused = {"young"};
  world.add(node("a", "gpu=1"), node("b", "gpu=1"), on("a", "old"), on("b", "young"), urgent(1).times(2));
  world.run();
  CHECK(evicted(world) == Names{"old"});
  CHECK(world.engine.cluster().nominated().size() == 1);
  world.refused.clear();
  world.now += absl::Seconds(30);
  world.run();
  CHECK(evicted(world) == Names{"old", "young"});
}

TEST_CASE("a pod whose binding is refused does not evict one replacement after another") {
  World world;
  world.refused = {"urgent"};
  world.add(node("a", "gpu=1"), on("a", "low"), urgent(1));
  world.run();
  world.finish_evictions();
  world.add(pod("replacement", "gpu=1"));
  CHECK(world.run() == Names{"replacement"});
  world.now += absl::Seconds(59);
  world.run();
  CHECK(evicted(world) == Names{"low"});
}

TEST_CASE("a nominated pod is no companion until it is placed") {
  World world;
  world.add(node("a", "gpu=1"), on("a", "low"), urgent(1).label("app=db"),
            pod("client").near("app=db", "kubernetes.io/hostname"));
  CHECK(world.run().empty());
  world.finish_evictions();
  CHECK(world.run() == Names{"urgent", "client"});
}

TEST_CASE("a budget is a hard limit, also on evictions that its status does not show yet") {
  World world;
  world.add(node("a", "gpu=2"), on("a", "db").label("app=db").times(2));
  SECTION("over one gang's victims") {
    world.engine.apply(budget(1));
    world.add(node("b", "gpu=2"), on("b", "dearer", 2).rank(5), urgent(2));
    world.run();
    CHECK(evicted(world) == Names{"dearer"});
  }
  SECTION("over several gangs") {
    world.engine.apply(budget(1));
    world.add(urgent(1).times(2));
    world.run();
    world.finish_evictions();
    CHECK(world.run().size() == 1);
    CHECK(evicted(world) == Names{"db-1"});
    SECTION("until its status is recounted") {
      world.engine.apply(budget(0));
      world.engine.apply(budget(1));
    }
    SECTION("or has had two minutes to") { world.now += absl::Minutes(2); }
    world.run();
    CHECK(evicted(world) == Names{"db-0", "db-1"});
  }
  SECTION("under two budgets") {
    world.engine.apply(budget(2));
    world.engine.apply(budget(2, "second"));
    world.add(urgent(1));
    world.run();
    CHECK(world.evicted.empty());
  }
}

TEST_CASE("nothing is evicted while budgets cannot be read") {
  Engine engine(policy_of({}, {kScheduler}), make_profiles({}));
  engine.apply(Set<NodeInfo>{node("a", "gpu=1")});
  engine.apply(Replace<PodInfo>{{on("a", "low"), urgent(1)}});
  CHECK(engine.run(absl::UnixEpoch()).preemptions.empty());
  engine.apply(Replace<BudgetInfo>{});
  CHECK(engine.run(absl::UnixEpoch()).preemptions.size() == 1);
}

TEST_CASE("a gang wakes to preempt once enough of its equals have left") {
  World world;
  world.add(node("a", "gpu=2"), on("a", "equal").rank(10), on("a", "low"), urgent(2));
  world.run();
  CHECK(world.evicted.empty());
  world.remove("equal");
  world.run();
  CHECK(evicted(world) == Names{"low"});
}

TEST_CASE("a gang that stays below its minimum loses its protection after the grace period") {
  World world;
  world.add(node("a", "gpu=2"), on("a", "g0").gang("g", 3).rank(10));
  SECTION("it stops waiting for members that do not exist") {
    world.add(pod("g1", "gpu=1").gang("g", 3));
    CHECK(world.run().empty());
    world.now += absl::Minutes(10);
    CHECK(world.run() == Names{"g1"});
  }
  SECTION("while a member waits, any gang may evict it") {
    world.add(pod("g1", "gpu=2").gang("g", 3), pod("g2", "gpu=2").gang("g", 3), pod("modest", "gpu=2"));
    world.run();
    world.now += absl::Minutes(10) - absl::Seconds(1);
    world.run();
    CHECK(world.evicted.empty());
    world.now += absl::Seconds(1);
    world.run();
    CHECK_THAT(world.evicted.at("g0"), ContainsSubstring("gang g has been below its minimum"));
  }
  SECTION("but not once none does") {
    world.add(pod("modest", "gpu=2"));
    world.run();
    world.now += absl::Hours(1);
    world.run();
    CHECK(world.evicted.empty());
  }
}

}  // namespace muster::testing
