#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/engine/world.h"

namespace muster::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using Counts = std::map<std::string, int>;

std::vector<PodInfo> jobs(std::string_view team, int count, std::string_view asks = "gpu=1") {
  return pod(team, asks).queue(team).times(count);
}

NodeBuilder of_model(std::string_view name, std::string_view model) {
  return node(name, "gpu=4").label(absl::StrCat("nvidia.com/gpu.product=", model));
}

auto with_priority(int32_t priority) {
  return [priority](QueueSpec& q) { q.priority = priority; };
}

}  // namespace

TEST_CASE(
    "a pod that waits for nodes sleeps through its queue's changes, until the limit would stop it too") {
  World world({.queues = {queue("lab", "", "gpu=6"), queue("team").under("lab")}});
  world.add(node("a", "gpu=3"), node("b", "gpu=3"), pod("large", "gpu=4").queue("team"));
  world.run();
  const int attempts = world.engine.cluster().find_pod("large")->attempts;
  world.add(jobs("team", 2));
  world.run();
  CHECK(world.engine.cluster().find_pod("large")->attempts == attempts);

  world.add(pod("third", "gpu=1").queue("team"));
  world.run();
  CHECK_THAT(world.why("large"), ContainsSubstring("past its limit of 6"));
  world.remove("third");
  world.run();
  CHECK(world.why("large").starts_with("Unschedulable"));
}

TEST_CASE("queues end with the same shares whether they come together or one has taken everything") {
  const struct {
    const char* name;
    std::vector<QueueSpec> queues;
    Counts shares;
    int wanted_by_b = 12;
  } rows[] = {
      {"by weight", {queue("a"), queue("b", "", "", 2)}, {{"a", 4}, {"b", 8}}},
      {"quota first, then weight", {queue("a"), queue("b", "gpu=4")}, {{"a", 4}, {"b", 8}}},
      {"what one does not want", {queue("a"), queue("b"), queue("c")}, {{"a", 5}, {"b", 2}, {"c", 5}}, 2},
      {"up to a limit", {queue("a"), queue("b", "", "gpu=3", 9)}, {{"a", 9}, {"b", 3}}},
      {"a higher tier takes the surplus",
       {queue("a", "gpu=2"), queue("b").with(with_priority(1))},
       {{"a", 2}, {"b", 10}}},
      {"a weight of 0 gets only its quota", {queue("a", "gpu=1", "", 0), queue("b")}, {{"a", 1}, {"b", 11}}},
      {"children divide their parent's share",
       {queue("a"), queue("lab"), queue("b").under("lab"), queue("c", "", "", 2).under("lab")},
       {{"a", 6}, {"b", 2}, {"c", 4}}},
      {"a parent's quota is its children's",
       {queue("a"), queue("lab", "gpu=8"), queue("group").under("lab"), queue("b").under("group")},
       {{"a", 2}, {"b", 10}}},
      {"siblings under a parent's limit",
       {queue("lab", "", "gpu=8"), queue("a").under("lab"), queue("b").under("lab")},
       {{"a", 4}, {"b", 4}}},
      {"a parent's own pods count as one child", {queue("a"), queue("b").under("a")}, {{"a", 6}, {"b", 6}}},
  };
  for (const auto& row : rows) {
    for (const bool together : {true, false}) {
      INFO(row.name << (together ? ", together" : ", by reclaim"));
      World world({.queues = row.queues});
      world.add(node("n0", "gpu=4"), node("n1", "gpu=4"), node("n2", "gpu=4"), jobs("a", 12));
      if (!together) world.run();
      world.add(jobs("b", row.wanted_by_b));
      if (row.shares.contains("c")) world.add(jobs("c", 12));
      world.run();
      world.finish_evictions();
      world.run();
      for (const auto& [team, share] : row.shares) CHECK(world.bound(team) == share);
      CHECK(world.evicted.empty() == together);
    }
  }
}

TEST_CASE("the example in docs/queues.md gives the shares that it lists") {
  const Config config{
      .queues = {queue("research", "gpu=48", "", 2), queue("vision", "gpu=32").under("research"),
                 queue("speech", "gpu=16").under("research"), queue("product", "gpu=24", "gpu=40")}};
  const struct {
    std::array<int, 3> wanted;
    std::array<int, 3> shares;
  } rows[] = {{{96, 96, 96}, {40, 24, 32}},
              {{96, 0, 96}, {64, 0, 32}},
              {{96, 96, 6}, {53, 37, 6}},
              {{0, 0, 96}, {0, 0, 40}}};
  for (const auto& [wanted, shares] : rows) {
    World world(config);
    world.add(node("n", "gpu=96"), jobs("vision", wanted[0]), jobs("speech", wanted[1]),
              jobs("product", wanted[2]));
    world.run();
    CHECK(std::array{world.bound("vision"), world.bound("speech"), world.bound("product")} == shares);
  }
}

TEST_CASE("a gang within quota reclaims only what is borrowed and not protected") {
  const auto fresh = [](QueueSpec& q) { q.min_runtime = absl::Hours(1); };
  const struct {
    const char* name;
    QueueSpec guest;
    std::vector<PodInfo> running;
    size_t victims;
  } rows[] = {
      {"whatever the priority", queue("guest"), pod("g", "gpu=1").rank(99).times(4), 2},
      {"not within quota", queue("guest", "gpu=3"), pod("g", "gpu=1").times(4), 0},
      {"a whole gang, to below its quota", queue("guest", "gpu=3"), pod("g", "gpu=1").gang("g", 4).times(4),
       4},
      {"elastic members first", queue("guest"), pod("g", "gpu=1").gang("g", 2).times(4), 2},
      {"not pinned", queue("guest"), pod("g", "gpu=1").pinned().times(4), 0},
      {"not new work", queue("guest").with(fresh), pod("g", "gpu=1").times(4), 0},
      {"not critical", queue("guest"), pod("g", "gpu=1").rank(2'000'000'000).times(4), 0},
      {"not another scheduler's", queue("guest"), pod("g", "gpu=1").foreign().times(4), 0},
      {"not from a queue that keeps its loans",
       queue("guest").with([](QueueSpec& q) { q.reclaimable = false; }), pod("g", "gpu=1").times(4), 0},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    World world({.queues = {queue("owner", "gpu=2"), row.guest}});
    world.add(node("n", "gpu=4"));
    for (const PodInfo& running : row.running) world.add(PodBuilder{running}.queue("guest").on("n"));
    world.add(pod("owed", "gpu=2").queue("owner"));
    world.run();
    CHECK(world.evicted.size() == row.victims);
    world.finish_evictions();
    world.run();
    CHECK(world.bound("owed") == (row.victims > 0 ? 1 : 0));
  }
}

TEST_CASE("reclaim finds the borrowed pods that share a node, although younger ones are elsewhere") {
  World world({.queues = {queue("owner", "gpu=2"), queue("guest", "gpu=4")}});
  world.add(node("a", "gpu=2"), node("b", "gpu=2"), node("c", "gpu=2"));
  for (const char* name : {"a1", "b1", "c1", "a2", "b2", "c2"})
    world.add(pod(name, "gpu=1").queue("guest").on(std::string(name, 1)));
  world.add(pod("owed", "gpu=2").queue("owner"));
  world.run();
  CHECK(world.evicted.size() == 2);
  CHECK(
      world.evicted.at("c1") ==
      R"(Preempted on node c for pod default/owed: queue "owner" reclaims its quota from queue "guest", which borrowed it.)");
}

TEST_CASE("a gang within quota evicts a borrower rather than a teammate") {
  World world({.queues = {queue("team", "gpu=2"), queue("guest")}});
  world.add(node("n", "gpu=2"), pod("guest", "gpu=1").queue("guest").on("n"),
            pod("teammate", "gpu=1").queue("team").on("n"), pod("urgent", "gpu=1").queue("team").rank(1));
  world.run();
  CHECK(world.evicted.size() == 1);
  CHECK(world.evicted.contains("guest"));
}

TEST_CASE("an elastic gang gives up more than it borrowed if a rigid one would have had to go") {
  World world({.queues = {queue("a", "gpu=4"), queue("b", "gpu=4")}});
  world.add(node("x", "gpu=4"), node("y", "gpu=4"),
            pod("x", "gpu=1").queue("a").gang("g", 2).on("x").times(3),
            pod("y", "gpu=1").queue("a").gang("g", 2).on("y").times(2), pod("owed", "gpu=4").queue("b"));
  world.run();
  world.finish_evictions();
  CHECK(world.run() == std::vector<std::string>{"owed"});
  CHECK(world.evicted.size() == 2);
}

TEST_CASE("a minimum run time ends by itself") {
  World world({.queues = {queue("owner", "gpu=1"),
                          queue("lab").with([](QueueSpec& q) { q.min_runtime = absl::Hours(1); }),
                          queue("guest").under("lab")}});
  world.add(node("n", "gpu=1"), jobs("guest", 1));
  world.run();
  world.add(jobs("owner", 1));
  world.wait(absl::Minutes(59));
  CHECK(world.evicted.empty());
  world.wait(absl::Minutes(1));
  CHECK(world.evicted.contains("guest-0"));
}

TEST_CASE("a queue's rules hold its pods back, and say which") {
  const auto lab = [](auto edit) {
    return std::vector<QueueSpec>{queue("lab").with(edit), queue("team").under("lab")};
  };
  const struct {
    const char* message;
    std::vector<QueueSpec> queues;
    PodInfo pod;
  } rows[] = {
      {R"(queue "lab" is paused)", lab([](QueueSpec& q) { q.paused = true; }), pod("p").queue("team")},
      {R"(queue "lab" is not open to namespace "default")",
       lab([](QueueSpec& q) { q.namespaces = {Name("vision")}; }), pod("p").queue("team")},
      {"a run time of 2h is past the limit of 1h",
       lab([](QueueSpec& q) { q.max_runtime_cap = absl::Hours(1); }),
       pod("p").queue("team").runs_for(absl::Hours(2))},
      {R"(would take queue "lab" past its limit of 1)",
       lab([](QueueSpec& q) { q.limit = resources("gpu=1"); }), pod("p", "gpu=2").queue("team")},
      {R"(its parent "gone" is not declared)", {queue("team").under("gone")}, pod("p").queue("team")},
      {"cycle", {queue("team").under("lab"), queue("lab").under("team")}, pod("p").queue("team")},
      {"only declared queues may run pods", {}, pod("p")},
  };
  for (const auto& row : rows) {
    World world({.queues = row.queues, .sharing = {.require_declared_queue = true}});
    world.add(node("n", "gpu=4"), row.pod);
    world.run();
    CHECK_THAT(world.why("p"), ContainsSubstring("WaitingForQueue") && ContainsSubstring(row.message));
    world.configure({.queues = {queue("team")}});
    CHECK(world.run().size() == 1);
  }
}

TEST_CASE("terms for one GPU model hold on its nodes only") {
  World world({.queues = {queue("a").for_model("H100", "", "gpu=3"), queue("b").for_model("H100", "gpu=2")}});
  world.add(of_model("fast", "H100"), of_model("slow", "L4"), jobs("a", 8));
  world.run();
  CHECK(world.nodes_of("a") == Counts{{"fast", 3}, {"slow", 4}});

  SECTION("a pod that can go nowhere else waits for its queue") {
    world.add(pod("picky", "gpu=1").queue("a").select("nvidia.com/gpu.product=H100"));
    world.run();
    CHECK(
        world.why("picky") ==
        R"(WaitingForQueue: 1 more nvidia.com/gpu would take queue "a" past its limit of 3 for GPU model "H100".)");
  }
  SECTION("its quota is reclaimed there") {
    world.add(pod("b", "gpu=2").queue("b").pinned());
    world.run();
    world.finish_evictions();
    world.run();
    CHECK(world.node_of("b") == "fast");
    CHECK(world.evicted.size() == 1);
  }
  SECTION("a node that changes its model takes its pods' use along") {
    world.add(of_model("fast", "L4"));
    CHECK(world.run().size() == 1);
  }
}

TEST_CASE("a shard is shared by its own weights, although others are idle") {
  QueueSpec b = queue("b");
  b.pools.push_back({.pool = {Pool::Kind::kShard, Name("big")}, .weight = 3});
  World world({.queues = {queue("a"), b}, .shards = {{{Name("big"), selector("pool=big")}}}});
  world.add(node("big", "gpu=8").label("pool=big"), node("idle", "gpu=64"),
            pod("a", "gpu=1").queue("a").shard("big").times(8));
  world.run();
  world.add(pod("b", "gpu=1").queue("b").shard("big").times(8));
  world.run();
  world.finish_evictions();
  world.run();
  CHECK(world.bound("b") == 6);
}

TEST_CASE("pods that could never start take no part of a share") {
  World world({.queues = {queue("a"), queue("b"), queue("c")}});
  world.add(node("n", "gpu=6"), jobs("a", 6));
  world.run();
  world.add(jobs("b", 6), pod("c", "gpu=1").queue("c").select("pool=none").times(6));
  world.run();
  CHECK(world.evicted.size() == 3);
}

TEST_CASE("the users of a queue take turns") {
  World world({.queues = {queue("team").with([](QueueSpec& q) { q.user_label = Name("user"); })}});
  world.add(node("n", "gpu=6"), pod("sweep", "gpu=1").queue("team").label("user=u1").times(20),
            pod("other", "gpu=1").queue("team").label("user=u2").times(2));
  world.run();
  CHECK(world.bound("sweep") == 4);
  CHECK(world.bound("other") == 2);
}

TEST_CASE("recent use lowers a queue's share, and fades") {
  const Config config{.queues = {queue("a"), queue("b")}, .sharing = {.usage_half_life = absl::Hours(1)}};
  World world(config);
  world.add(node("n", "gpu=8"), jobs("a", 8));
  world.wait(absl::Hours(1));
  const RecentUse recent = *world.engine.run(world.now + absl::Minutes(1)).recent_use;
  CHECK(std::abs(recent.by_queue.at(Name("a"))[kGpu] - 4) < 0.1);

  const struct {
    absl::Duration later;
    int share_of_a;
  } rows[] = {{absl::Minutes(1), 2}, {absl::Hours(1), 3}, {absl::Hours(24), 4}};
  for (const auto& row : rows) {
    World restarted(config);
    restarted.now = world.now + row.later;
    restarted.engine.restore(recent);
    restarted.add(node("n", "gpu=8"), jobs("a", 8), jobs("b", 8));
    restarted.run();
    CHECK(restarted.bound("a") == row.share_of_a);
  }
}

TEST_CASE("reclaim waits after each change to a Queue object, but not for ever") {
  World world({.queues = {queue("a"), queue("b", "gpu=1")}});
  world.add(node("n", "gpu=1"), pod("a", "gpu=1").queue("a").on("n"), pod("b", "gpu=1").queue("b"));
  const int changes = GENERATE(1, 3, 15);
  for (int change = 0; change < changes; ++change) {
    CHECK(world.evicted.empty());
    world.engine.delay_reclaim(world.now);
    world.run();
    world.wait(absl::Seconds(4));
  }
  CHECK(world.evicted.empty() == (changes < 15));
  world.wait(absl::Seconds(1));
  CHECK(world.evicted.size() == 1);
}

}  // namespace muster::testing
