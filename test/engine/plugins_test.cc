#include <catch2/catch_test_macros.hpp>

#include "test/engine/world.h"
#include "test/paths/paths.h"

namespace muster::testing {
namespace {

constexpr const char* kHost = "kubernetes.io/hostname";

Config with_plugins(PluginSettingsByName plugins) { return {.plugins = std::move(plugins)}; }

}  // namespace

TEST_CASE("one node admits a pod, or the message says why not") {
  const NodeInfo reserved = node("n").taint("team=ml:NoSchedule");
  const NodeInfo zoned = node("n").label("zone=a");
  const struct {
    const char* name;
    NodeInfo node;
    std::vector<PodInfo> present;
    PodInfo pod;
    const char* why;
  } rows[] = {
      {"no toleration", reserved, {}, pod("p"), "1 node(s) had untolerated taint(s)"},
      {"same value", reserved, {}, pod("p").tolerate("team=ml"), nullptr},
      {"any key", reserved, {}, pod("p").tolerate(""), nullptr},
      {"other value", reserved, {}, pod("p").tolerate("team=web"), "1 node(s) had untolerated taint(s)"},
      {"other effect",
       reserved,
       {},
       pod("p").tolerate("team=ml:NoExecute"),
       "1 node(s) had untolerated taint(s)"},
      {"soft taint", node("n").taint("spot:PreferNoSchedule"), {}, pod("p"), nullptr},
      {"cordon", node("n").cordon(), {}, pod("p"), "1 node(s) were unschedulable"},
      {"cordon tolerated",
       node("n").cordon(),
       {},
       pod("p").tolerate("node.kubernetes.io/unschedulable"),
       nullptr},
      {"selector",
       zoned,
       {},
       pod("p").select("zone=b"),
       "1 node(s) didn't match Pod's node affinity/selector"},
      {"exact fit", node("n", "cpu=2"), {pod("a", "cpu=1500m").on("n")}, pod("p", "cpu=500m"), nullptr},
      {"a millicore over",
       node("n", "cpu=2"),
       {pod("a", "cpu=1500m").on("n").foreign()},
       pod("p", "cpu=501m"),
       "1 Insufficient cpu"},
      {"two short",
       node("n"),
       {},
       pod("p", "memory=1Ti,gpu=1"),
       "1 Insufficient memory, 1 Insufficient nvidia.com/gpu"},
      {"overfull in what it does not ask for",
       node("n", "gpu=0"),
       {pod("a", "gpu=4").on("n")},
       pod("p", "cpu=1"),
       nullptr},
      {"pod count", node("n", "pods=1"), {pod("a").on("n")}, pod("p"), "1 Too many pods"},
      {"uncountable", node("n", "memory=100Ei"), {}, pod("p", "memory=200Ei"), "1 Insufficient memory"},
      {"port taken",
       node("n"),
       {pod("a").port(80, "10.0.0.1").on("n")},
       pod("p").port(80),
       "1 node(s) didn't have free ports for the requested pod ports"},
      {"other address",
       node("n"),
       {pod("a").port(80, "10.0.0.1").on("n")},
       pod("p").port(80, "10.0.0.2"),
       nullptr},
      {"other protocol", node("n"), {pod("a").port(80).on("n")}, pod("p").port(80, "", "UDP"), nullptr},
      {"no companion",
       zoned,
       {},
       pod("p").near("app=db", "zone"),
       "1 node(s) didn't match pod affinity rules"},
      {"companion", zoned, {pod("a").label("app=db").on("n")}, pod("p").near("app=db", "zone"), nullptr},
      {"companion in another namespace",
       zoned,
       {pod("a").label("app=db").in("other").on("n")},
       pod("p").near("app=db", "zone"),
       "1 node(s) didn't match pod affinity rules"},
      {"first of its kind", zoned, {}, pod("p").label("app=db").near("app=db", "zone"), nullptr},
      {"first of its kind, no key",
       node("n"),
       {},
       pod("p").label("app=db").near("app=db", "zone"),
       "1 node(s) didn't match pod affinity rules"},
      {"rival",
       zoned,
       {pod("a").label("app=db").on("n")},
       pod("p").away_from("app=db", "zone"),
       "1 node(s) didn't match pod anti-affinity rules"},
      {"rival, no key",
       node("n"),
       {pod("a").label("app=db").on("n")},
       pod("p").away_from("app=db", "zone"),
       nullptr},
      {"shunned",
       zoned,
       {pod("a").away_from("app=db", "zone").on("n").foreign()},
       pod("p").label("app=db"),
       "1 node(s) didn't satisfy existing pods anti-affinity rules"},
      {"spread, no key",
       node("n"),
       {},
       pod("p").spread("app=db", "zone"),
       "1 node(s) didn't match pod topology spread constraints (missing required label)"},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    World world;
    world.add(row.node, row.present, row.pod);
    world.run();
    CHECK(world.bound("p") == (row.why == nullptr ? 1 : 0));
    CHECK(world.why("p") ==
          (row.why == nullptr ? "" : absl::StrCat("Unschedulable: 0/1 nodes are available: ", row.why, ".")));
  }
}

TEST_CASE("scores choose between nodes that both fit") {
  const PodInfo busy = pod("busy", "cpu=16,memory=64Gi,gpu=1").label("app=db").on("b");
  auto preferring = [](const char* text) {
    return pod("p", "gpu=1").with([&](PodInfo& p) {
      p.relations.node_preferences = {{{selector(text)}, 1}};
    });
  };
  const NodeInfo a = node("a", "gpu=8").label("disk=ssd");
  const NodeInfo b = node("b", "gpu=8");
  const PluginSettings off{.enabled = false};
  const struct {
    const char* name;
    Config config;
    std::vector<NodeInfo> nodes;
    PodInfo pod;
    const char* node;
  } rows[] = {
      {"a started node first", {}, {a, b}, pod("p", "gpu=1"), "b"},
      {"even before an exact fit", {}, {node("a", "gpu=1"), b}, pod("p", "gpu=1"), "b"},
      {"the smaller of two empty nodes", {}, {a, node("c", "gpu=2")}, pod("p", "gpu=1"), "c"},
      {"cpu pods keep off GPUs", {}, {a, b, node("c")}, pod("p", "cpu=1"), "c"},
      {"cpu pods strand no GPU", {}, {a, b}, pod("p", "cpu=14"), "a"},
      {"Spread",
       with_plugins({{"GpuPacking", {.weight = 100, .strategy = "Spread"}}}),
       {a, b},
       pod("p", "gpu=1"),
       "a"},
      {"MostAllocated", with_plugins({{"GpuPacking", off}}), {a, b}, pod("p", "cpu=1"), "b"},
      {"LeastAllocated",
       with_plugins({{"GpuPacking", off}, {"NodeResourcesFit", {.strategy = "LeastAllocated"}}}),
       {a, b},
       pod("p", "cpu=1"),
       "a"},
      {"a preference outranks packing", {}, {a, b}, preferring("disk=ssd"), "a"},
      {"unless its score is off", with_plugins({{"NodeAffinity", off}}), {a, b}, preferring("disk=ssd"), "b"},
      {"a soft taint outranks packing",
       {},
       {a, node("b", "gpu=8").taint("spot:PreferNoSchedule")},
       pod("p", "gpu=1"),
       "a"},
      {"so does preferred anti-affinity", {}, {a, b}, pod("p", "gpu=1").away_from("app=db", kHost, 1), "a"},
      {"and soft spread", {}, {a, b}, pod("p", "gpu=1").spread("app=db", kHost, false), "a"},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    World world(row.config);
    world.add(row.nodes, busy, row.pod);
    world.run();
    CHECK(world.node_of("p") == row.node);
  }
}

TEST_CASE("a guard whose score is off still guards") {
  World world(with_plugins({{"NodeResourcesFit", {.enabled = false}}}));
  world.add(node("n"), pod("p", "gpu=1"));
  CHECK(world.run().empty());
}

TEST_CASE("spread counts tentative members, and only the domains that the pod could use") {
  World world;
  world.add(node("a1").label("zone=a,pool=x"), node("a2").label("zone=a,pool=x"),
            node("b").label("zone=b,pool=x"), node("c").label("zone=c"));
  world.add(pod("p").label("app=w").select("pool=x").spread("app=w", "zone").gang("g", 6).times(6));
  world.run();
  CHECK(world.bound("p") == 6);
  CHECK(world.nodes_of("p")["b"] == 3);
}

TEST_CASE("the live RuntimeClass adds to a pod's constraints, and a pod waits while it is gone") {
  World world;
  world.add(node("old").label("runtime=gvisor"), node("new").label("kernel=6"));
  const RuntimeClassInfo gvisor{Name("gvisor"), labels("kernel=6")};
  world.engine.apply(Replace<RuntimeClassInfo>{{gvisor}});
  world.add(pod("p").runtime_class("gvisor").select("runtime=gvisor"));
  world.run();
  CHECK(world.why("p") ==
        "Unschedulable: 0/2 nodes are available: 1 node(s) didn't match Pod's node affinity/selector, "
        "1 node(s) didn't match RuntimeClass \"gvisor\".");
  world.engine.apply(Remove<RuntimeClassInfo>{gvisor});
  world.add(node("both").label("runtime=gvisor,kernel=6"));
  world.run();
  CHECK(world.why("p") == "InvalidRequest: RuntimeClass \"gvisor\" does not exist.");
  world.engine.apply(Set<RuntimeClassInfo>{gvisor});
  world.run();
  CHECK(world.node_of("p") == "both");
}

TEST_CASE("where RuntimeClasses cannot be read, the pod's own copy holds") {
  World world;
  world.add(node("a"), node("b").label("runtime=gvisor"),
            pod("p").runtime_class("gvisor").select("runtime=gvisor"));
  world.run();
  CHECK(world.node_of("p") == "b");
}

TEST_CASE("what a Reserve plugin chooses is in the Plan, and is undone with a gang that does not fit") {
  struct Seat final : Reserve {
    void reserve(const Cluster&, const Pod&, const Node& node, Reservation& reservation) const override {
      reservation.annotations["seat"] = absl::StrCat(node.pods.size());
    }
  };
  Profiles profiles = make_profiles({});
  profiles.base.add(std::make_unique<Seat>());
  Engine engine(policy_of({}, {kScheduler}), std::move(profiles));
  engine.apply(Set<NodeInfo>{node("n", "gpu=2")});
  for (const PodInfo& member : pod("large", "gpu=1").gang("large", 3).times(3))
    engine.apply(Set<PodInfo>{member});
  for (const PodInfo& member : pod("small", "gpu=1").gang("small", 2).times(2))
    engine.apply(Set<PodInfo>{member});
  const Plan plan = engine.run(absl::UnixEpoch());
  REQUIRE(plan.starts.size() == 1);
  CHECK(plan.starts[0].placements.at(0).reservation.annotations.at("seat") == "0");
  CHECK(plan.starts[0].placements.at(1).reservation.annotations.at("seat") == "1");
  CHECK(engine.cluster().find_pod("large-0")->reservation == Reservation{});
}

TEST_CASE("the example config is valid for the plugins in the binary") {
  const absl::StatusOr<Config> config =
      *ConfigFile(in_sources("config/example.yaml"), {plugin_traits(), {"muster"}}).poll();
  INFO(config.status().message());
  CHECK(config.ok());
}

}  // namespace muster::testing
