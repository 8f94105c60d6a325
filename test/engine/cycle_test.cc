#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/engine/world.h"

namespace muster::testing {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;
using Names = std::vector<std::string>;

TEST_CASE("a gang starts whole or not at all, and blocks nobody meanwhile") {
  World world;
  world.add(node("a", "gpu=4"), pod("wide", "gpu=2").gang("wide", 3).times(3), pod("small", "gpu=1"));
  CHECK(world.run() == Names{"small"});
  for (const char* member : {"wide-0", "wide-1", "wide-2"}) {
    CHECK(world.why(member) ==
          "Unschedulable: gang wide: 2 of 3 members fit. 0/1 nodes are available: 1 Insufficient "
          "nvidia.com/gpu.");
  }
  world.add(node("b", "gpu=4"));
  CHECK(world.run().size() == 3);
}

TEST_CASE("a gang that cannot start for a reason other than nodes is not Unschedulable") {
  const Config config{.queues = {queue("capped", "", "gpu=2"), queue("team", "gpu=1")}};
  auto member = [](const char* name, int minimum = 2) { return pod(name, "gpu=1").gang("g", minimum); };
  auto pinned = [](PodInfo& p) { p.preemptible = false; };
  const struct {
    const char* name;
    std::vector<PodInfo> pods;
    const char* why;
  } rows[] = {
      {"too few", {member("p")}, "WaitingForMembers: gang g: 1 of 2 members are ready to start."},
      {"the largest minimum holds", {member("p"), member("q", 3)}, "WaitingForMembers: gang g: 2 of 3"},
      {"gated", {member("p"), member("q").with([](PodInfo& p) { p.gated = true; })}, "WaitingForMembers"},
      {"failed",
       {member("p"), member("q").on("n").with([](PodInfo& p) { p.phase = Pod::Phase::kFailed; })},
       "WaitingForMembers"},
      {"terminating",
       {member("p"), member("q").on("n").with([](PodInfo& p) { p.terminating = true; })},
       "WaitingForMembers"},
      {"another namespace", {member("p"), member("q").in("other")}, "WaitingForMembers"},
      {"an invalid fellow",
       {member("p"), member("q").with([](PodInfo& p) { p.invalid = "bad key."; })},
       "WaitingForMembers: gang g: 1 of 2 members are ready to start. Pod q waits: bad key."},
      {"no size",
       {member("p", 0)},
       "InvalidRequest: gang g: its size is unknown. Add the annotation muster.scheduler/min-members"},
      {"two queues",
       {member("p").queue("team"), member("q")},
       "InvalidRequest: gang g: its members are in different queues"},
      {"undeclared queue", {pod("p").queue("nobody")}, "WaitingForQueue: queue \"nobody\" is not declared."},
      {"unknown shard", {pod("p").shard("nowhere")}, "InvalidRequest: shard \"nowhere\" is not declared."},
      {"over the limit together",
       {member("p").queue("capped"), pod("q", "gpu=2").gang("g", 2).queue("capped")},
       "WaitingForQueue: gang g: 3 more nvidia.com/gpu would take queue \"capped\" past its limit of 2."},
      {"another scheduler's pod counts",
       {pod("p", "gpu=1").queue("capped"), pod("q", "gpu=2").queue("capped").foreign().on("n")},
       "WaitingForQueue: 1 more nvidia.com/gpu"},
      {"not preemptible, over quota",
       {pod("p", "gpu=2").queue("team").with(pinned)},
       "WaitingForQueue: pods that are not preemptible"},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    World world(config);
    world.add(node("n", "gpu=8"), row.pods);
    CHECK(world.run().empty());
    CHECK_THAT(world.why("p"), StartsWith(row.why));
  }
}

TEST_CASE("Succeeded members count only toward their own run") {
  auto done = [](const char* controller) {
    return pod("done").gang("g", 2).on("n").with([&](PodInfo& p) {
      p.phase = Pod::Phase::kSucceeded;
      p.controller.uid = Name(controller);
    });
  };
  const PodInfo next = pod("next").gang("g", 2).with([](PodInfo& p) { p.controller.uid = Name("today"); });
  World world;
  world.add(node("n"), done("yesterday"), next);
  CHECK(world.run().empty());
  world.add(done("today"));
  CHECK(world.run() == Names{"next"});
}

TEST_CASE("elastic members take what is left after gangs that need to start") {
  World world;
  world.add(node("n", "gpu=5"), pod("elastic", "gpu=1").gang("elastic", 2).times(6),
            pod("rigid", "gpu=1").gang("rigid", 2).times(2));
  world.run();
  CHECK(world.bound("elastic") == 3);
  CHECK(world.bound("rigid") == 2);
  CHECK_THAT(world.why("elastic-5"),
             StartsWith("Unschedulable: gang elastic: this member is above the minimum of 2. 0/1"));
  world.remove("rigid-0");
  world.run();
  CHECK(world.bound("elastic") == 4);
}

TEST_CASE("a half-bound gang goes before older and more urgent pods") {
  World world;
  world.add(node("n", "gpu=2"), pod("rival", "gpu=1").rank(100));
  world.add(pod("first", "gpu=1").gang("g", 2).on("n"), pod("second", "gpu=1").gang("g", 2));
  const Plan plan = world.engine.run(world.now);
  REQUIRE(plan.starts.size() == 1);
  CHECK(plan.starts[0].repair);
  CHECK(plan.starts[0].placements.at(0).pod.name == "second");
}

TEST_CASE("the search finds gangs that a pass in order of arrival would miss") {
  World world;
  SECTION("the member with the fewest nodes goes first") {
    world.add(node("a", "gpu=1").label("disk=ssd"), node("b", "gpu=1"));
    world.add(pod("any", "gpu=1").gang("g", 2), pod("picky", "gpu=1").gang("g", 2).select("disk=ssd"));
  }
  SECTION("a member is retried after the one that it must follow") {
    world.add(node("a", "gpu=1").label("zone=a"), node("b").label("zone=a"));
    world.add(pod("worker", "gpu=1").gang("g", 2).near("role=head", "zone"),
              pod("head").gang("g", 2).label("role=head"));
  }
  SECTION("a gang tied to one domain is tried in each") {
    world.add(node("a", "gpu=1").label("zone=a"), node("b", "gpu=2").label("zone=b"));
    world.add(pod("p", "gpu=1").gang("g", 2).label("job=j").near("job=j", "zone").times(2));
  }
  SECTION("an elastic gang starts with its small members if the large one would shut them out") {
    world.add(node("a", "gpu=2"), pod("large", "gpu=2").gang("g", 2),
              pod("small", "gpu=1").gang("g", 2).times(2));
  }
  CHECK(world.run().size() == 2);
}

TEST_CASE("queues share contended GPUs by quota, then by weight") {
  const struct {
    const char* name;
    QueueSpec early;
    QueueSpec late;
    int early_gets;
  } rows[] = {
      {"equal", queue("early"), queue("late"), 6},
      {"weights", queue("early"), queue("late", "", "", 2), 4},
      {"quota, then halves", queue("early"), queue("late", "gpu=4"), 4},
      {"limit", queue("early"), queue("late", "", "gpu=3"), 9},
      {"weight 0 gets its quota only", queue("early", "gpu=2", "", 0), queue("late"), 2},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    World world({.queues = {row.early, row.late}});
    world.add(node("n", "gpu=12"), pod("early", "gpu=1,cpu=1").queue("early").rank(1000).times(12),
              pod("late", "gpu=1,cpu=1").queue("late").times(12));
    CHECK(world.run().size() == 12);
    CHECK(world.bound("early") == row.early_gets);
  }
}

TEST_CASE("with nothing declared, priority comes first and namespaces take turns by dominant share") {
  World world;
  world.add(node("n", "cpu=9,memory=18Gi"));
  SECTION("dominant share") {
    world.add(pod("a", "cpu=1,memory=4Gi").in("a").times(9), pod("b", "cpu=3,memory=1Gi").in("b").times(9));
    world.run();
    CHECK(world.bound("a") == 3);
    CHECK(world.bound("b") == 2);
  }
  SECTION("priority") {
    world.add(pod("a", "cpu=3").in("a").times(3), pod("b", "cpu=3").in("b").rank(1).times(3));
    CHECK(world.run() == Names{"b-0", "b-1", "b-2"});
  }
}

TEST_CASE("a namespace's label names the queue, and a freed limit wakes it") {
  World world({.queues = {queue("team", "", "gpu=1")}});
  world.engine.apply(Replace<NamespaceInfo>{});
  world.add(node("n", "gpu=8"), pod("p", "gpu=1").times(2));
  CHECK(world.run().empty());
  world.engine.apply(Set<NamespaceInfo>{{Name("default"), labels("muster.scheduler/queue=team")}});
  CHECK(world.run() == Names{"p-0"});
  world.remove("p-0");
  CHECK(world.run() == Names{"p-1"});
}

TEST_CASE("a pod's shard is its label, else the default, unless only another could take it") {
  const Config config{
      .shards = {{{Name("slow"), selector("disk=hdd")}}, {{Name("fast"), selector("pool=fast")}}}};
  const std::vector<NodeInfo> nodes = {node("both", "gpu=2").label("pool=fast,disk=hdd"),
                                       node("plain", "gpu=1")};
  const std::vector<PodInfo> pods = {pod("labelled").shard("fast"), pod("large", "gpu=2"),
                                     pod("small", "gpu=1").times(2)[0], pod("surplus", "gpu=1")};
  World all(config);
  all.add(nodes, pods);
  all.run();
  CHECK(all.node_of("labelled") == "both");
  CHECK(all.node_of("large") == "both");
  CHECK(all.node_of("small-0") == "plain");
  CHECK_THAT(all.why("surplus"), ContainsSubstring("1 node(s) were outside shard \"default\""));

  World some(config, {.served_shards = {Name("fast")}});
  some.add(nodes, pods);
  CHECK(some.run() == Names{"labelled", "large"});
  CHECK(some.waits.empty());
}

TEST_CASE("a refused binding gives its room back, and its gang backs off") {
  World world;
  world.refused = {"doomed"};
  world.add(node("n", "gpu=1"), pod("doomed", "gpu=1"), pod("healthy", "gpu=1"));
  CHECK(world.run() == Names{"healthy"});
  CHECK(world.why("doomed") == "InvalidRequest: denied");
  CHECK(world.engine.pending() == PendingPods{.backing_off = 1});
  world.remove("healthy");
  world.refused.clear();
  CHECK(world.run().empty());
  world.now += absl::Seconds(1);
  CHECK(world.run() == Names{"doomed"});
}

TEST_CASE("an elastic member is not sent unless the members below the minimum are bound") {
  World world;
  world.refused = {"p-0"};
  world.add(node("n"), pod("p").gang("g", 2).times(3));
  CHECK(world.run().empty());
  CHECK(world.engine.cluster().nodes()[0].pods.empty());
  world.now += absl::Seconds(1);
  CHECK(world.run() == Names{"p-1", "p-2"});
}

TEST_CASE("a planned pod holds its room until the watch shows it bound or gone") {
  World world;
  world.add(node("n", "gpu=1"), pod("first", "gpu=1"), pod("second", "gpu=1"));
  const Plan plan = world.engine.run(world.now);
  world.engine.settle({plan.starts.at(0).placements.at(0).pod, Outcome::Kind::kOvertaken}, world.now);
  world.edit("first", [](PodInfo& p) { p.labels = labels("edited=yes"); });
  CHECK(world.run().empty());
  world.remove("first");
  CHECK(world.run() == Names{"second"});
}

TEST_CASE("a waiting gang sleeps through changes that cannot help it") {
  World world;
  world.add(node("gpu", "gpu=1"), node("cpu"), pod("holder", "gpu=1").on("gpu"),
            pod("other", "cpu=1").on("cpu"), pod("p", "gpu=1"));
  world.run();
  CHECK(world.engine.due() == absl::InfiniteFuture());
  world.edit("p", [](PodInfo& p) { p.revision.resource_version = "2"; });
  world.add(node("cpu"));
  CHECK(world.engine.due() == absl::InfiniteFuture());
  world.remove("other");
  world.run();
  CHECK(world.reports == 1);
  world.edit("holder", [](PodInfo& p) { p.terminating = true; });
  CHECK(world.run().empty());
  world.edit("holder", [](PodInfo& p) { p.phase = Pod::Phase::kSucceeded; });
  CHECK(world.run() == Names{"p"});
}

TEST_CASE("an urgent pod overtakes a backlog that is waiting for the binder") {
  World world({}, {.max_outstanding = 2});
  world.add(node("n"), pod("bulk").times(5));
  const Plan plan = world.engine.run(world.now);
  CHECK(plan.starts.size() == 2);
  world.add(pod("urgent").rank(1));
  for (const Start& start : plan.starts) world.carry_out(start);
  CHECK(world.run() == Names{"urgent", "bulk-2", "bulk-3", "bulk-4"});
}

}  // namespace muster::testing
