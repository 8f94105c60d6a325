// GpuPacking's strategies, and the Demand that ExpectedWaste learns.

#include <algorithm>

#include <catch2/catch_test_macros.hpp>

#include "test/engine/world.h"

namespace muster::testing {
namespace {

constexpr int kEnough = 200;  // Pods, for their shape to be learned.

Config packing_with(PluginSettingsByName plugins = {}) {
  Config config{.plugins = std::move(plugins)};
  config.gpu_sharing.mode = GpuSharingPolicy::Mode::kNumbersOnly;
  return config;
}

Config with_strategy(const char* strategy) { return packing_with({{"GpuPacking", {.strategy = strategy}}}); }

PodBuilder sharer(std::string_view name, int percent, int devices = 1) {
  return pod(name, "cpu=1").with_shape([&](Shape& s) {
    s.share = {.fraction = percent * kWholeGpu / 100, .devices = devices};
  });
}

PodBuilder sharing(std::string_view node, int device, int percent) {
  return sharer(absl::StrCat("on-", node, "-", device), percent).on(node).with([&](PodInfo& p) {
    p.gpus = {{device}};
  });
}

// They are seen and take no room.
std::vector<PodInfo> passers_by(PodBuilder like, int count = kEnough) { return like.foreign().times(count); }

// Such as `a`, or for a share `a/0/1`.
std::string place_of(const World& world, const std::string& name) {
  std::string place = world.node_of(name);
  for (const GpuId& gpu : world.engine.cluster().find_pod(name)->held_gpus())
    absl::StrAppend(&place, "/", gpu.number);
  return place;
}

const Demand& demand_of(const World& world) { return world.engine.cluster().demand(); }

}  // namespace

TEST_CASE("ExpectedWaste leaves room that the pods it has seen can use, where BinPack does not") {
  const struct {
    const char* name;
    std::vector<NodeInfo> nodes;
    std::vector<PodInfo> running;
    PodBuilder usual;
    PodInfo pod;
    const char* expected_waste;
    const char* bin_pack;
  } rows[] = {
      {"a device's remainder",
       {node("a", "gpu=2")},
       {sharing("a", 0, 50), sharing("a", 1, 20)},
       sharer("u", 50),
       sharer("p", 30),
       "a/1",
       "a/0"},
      {"a remainder on another node",
       {node("a", "gpu=1"), node("b", "gpu=1")},
       {sharing("a", 0, 50), sharing("b", 0, 20)},
       sharer("u", 50),
       sharer("p", 30),
       "b/0",
       "a/0"},
      {"cpu for the free GPUs",
       {node("a", "gpu=4"), node("b", "cpu=96,gpu=4")},
       {pod("r", "cpu=8,gpu=1").on("a")},
       pod("u", "cpu=8,gpu=1"),
       pod("p", "cpu=24,gpu=1"),
       "b",
       "a"},
      {"memory for them",
       {node("a", "gpu=4"), node("b", "memory=512Gi,gpu=4")},
       {pod("r", "memory=32Gi,gpu=1").on("a")},
       pod("u", "memory=32Gi,gpu=1"),
       pod("p", "memory=96Gi,gpu=1"),
       "b",
       "a"},
      {"a model that others select",
       {node("a", "gpu=4").label("model=rare"), node("b", "gpu=8")},
       {},
       pod("u", "gpu=1").select("model=rare"),
       pod("p", "gpu=1"),
       "b",
       "a"},
      {"the nodes that others tolerate",
       {node("a", "gpu=4"), node("b", "gpu=8").taint("spot:NoSchedule")},
       {},
       pod("u", "gpu=1"),
       pod("p", "gpu=1").tolerate("spot"),
       "b",
       "a"},
      {"the only node for a large pod",
       {node("a", "cpu=128,gpu=4"), node("b", "cpu=64,gpu=8")},
       {},
       pod("u", "cpu=100,gpu=4"),
       pod("p", "cpu=32,gpu=1"),
       "b",
       "a"},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    for (const auto& [config, place] :
         {std::pair(packing_with(), row.expected_waste), std::pair(with_strategy("BinPack"), row.bin_pack)}) {
      World world(config);
      world.add(row.nodes, row.running, passers_by(row.usual), row.pod);
      world.run();
      CHECK(place_of(world, "p") == place);
    }
  }
}

TEST_CASE("BinPack gives a share the tightest device, and Spread the emptiest") {
  const struct {
    const char* strategy;
    PodInfo pod;
    const char* place;
  } rows[] = {
      {"BinPack", sharer("p", 30), "b/1"}, {"BinPack", sharer("p", 45), "b/0"},
      {"BinPack", sharer("p", 90), "b/2"}, {"BinPack", sharer("p", 30, 2), "b/0/1"},
      {"Spread", sharer("p", 30), "a/1"},  {"ExpectedWaste", sharer("p", 30), "b/1"},
  };
  for (const auto& row : rows) {
    INFO(row.strategy << " " << row.place);
    World world(with_strategy(row.strategy));
    world.add(node("a", "gpu=4"), node("b", "gpu=4"), sharing("a", 0, 20), sharing("b", 0, 50),
              sharing("b", 1, 60), row.pod);
    world.run();
    CHECK(place_of(world, "p") == row.place);
  }
}

TEST_CASE("with the demand known, packing keeps its place among the other scores") {
  const NodeInfo a = node("a", "gpu=8").label("disk=ssd");
  const NodeInfo b = node("b", "memory=127Gi,gpu=8");
  const PodBuilder job = pod("p", "cpu=2,memory=8Gi,gpu=1");
  const PodInfo choosy =
      PodBuilder(job).with([](PodInfo& p) { p.relations.node_preferences = {{{selector("disk=ssd")}, 1}}; });
  auto least_allocated = [](int weight) {
    return packing_with({{"NodeResourcesFit", {.weight = weight, .strategy = "LeastAllocated"}}});
  };
  const struct {
    const char* name;
    Config config;
    std::vector<NodeInfo> nodes;
    PodInfo pod;
    const char* node;
  } rows[] = {
      {"the node in use first", {}, {a, b}, job, "b"},
      {"cpu pods keep off GPUs", {}, {a, b, node("c")}, pod("p", "cpu=1"), "c"},
      {"cpu pods strand no GPU", {}, {a, b}, pod("p", "cpu=14"), "a"},
      {"a preference outranks packing", {}, {a, b}, choosy, "a"},
      {"so does a soft taint", {}, {a, NodeBuilder{b}.taint("spot:PreferNoSchedule")}, job, "a"},
      {"a light LeastAllocated does not", least_allocated(1), {a, b}, job, "b"},
      {"a heavy one does", least_allocated(20), {a, b}, job, "a"},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    World world(row.config);
    world.add(row.nodes, pod("busy", "cpu=16,memory=32Gi,gpu=4").on("b"),
              passers_by(pod("u", "cpu=2,memory=8Gi,gpu=1")), row.pod);
    world.run();
    REQUIRE(demand_of(world).ready());
    CHECK(world.node_of("p") == row.node);
  }
}

TEST_CASE("pods that are alike fill one node after another") {
  for (const char* requests : {"gpu=1", "cpu=1,memory=4Gi,gpu=1", "cpu=4,memory=16Gi,gpu=1", "cpu=3,gpu=2"}) {
    INFO(requests);
    World world;
    for (int i = 0; i < 30; ++i) world.add(node(absl::StrCat("n", i), "gpu=8"));
    for (const PodInfo& one : pod("p", requests).times(96)) {
      world.add(one);
      world.run();
    }
    CHECK(std::ssize(world.nodes_of("p")) == 12 * resources(requests)[kGpu]);
  }
}

TEST_CASE("what is learned at the start does not depend on the order of the pods") {
  std::vector<PodInfo> pods;
  for (int i = 0; i < 1500; ++i) {
    const std::string name = absl::StrCat("u", i);
    PodBuilder one = i % 2 == 0 ? sharer(name, 1 + i % 97)
                                : pod(name, absl::StrCat("cpu=", 1000 + i, "m,gpu=", 1 + i % 4));
    pods.push_back(one.foreign().select(absl::StrCat("rack=", i % 70)));
  }
  auto learned = [&] {
    World world;
    for (int i = 0; i < 70; ++i)
      world.add(node(absl::StrCat("n", i), "gpu=8").label(absl::StrCat("rack=", i)));
    std::ranges::reverse(pods);
    world.add(pods, pod("p"));
    world.run();
    const Demand& demand = demand_of(world);
    REQUIRE(demand.ready());
    std::vector<double> figures = {demand.cpu_per_gpu(), demand.filling(777).gpu};
    for (const Node* one : world.engine.cluster().nodes().by_name()) {
      figures.push_back(demand.terms(*one).price);
      figures.push_back(demand.terms(*one).large_pods);
    }
    return figures;
  };
  const std::vector<double> first = learned();
  CHECK(learned() == first);
}

TEST_CASE("cached scores follow the demand, and a new node is priced at once") {
  World world;
  world.add(node("a", "gpu=4").label("model=rare"), node("b", "gpu=32"), pod("early", "gpu=1"));
  world.run();
  REQUIRE(world.node_of("early") == "a");
  world.add(passers_by(pod("u", "gpu=1").select("model=rare")), pod("later", "gpu=1"));
  world.run();
  CHECK(world.node_of("later") == "b");

  const uint64_t version = world.engine.cluster().demand_version();
  world.add(node("c", "gpu=1").label("model=rare"), pod("last", "gpu=1"));
  world.run();
  REQUIRE(world.engine.cluster().demand_version() == version);
  CHECK(world.node_of("last") == "b");
}

TEST_CASE("old patterns fade, and only so many shapes are kept") {
  NodeTable nodes;
  nodes.set(node("a", "gpu=8"));
  nodes.set(node("b", "gpu=4"));
  DemandTally tally;
  tally.start({});
  Demand demand;
  auto feed = [&](const PodInfo& like, int count) {
    const Pod arrival{like};
    for (int i = 0; i < count; ++i) {
      tally.count_arrival(arrival);
      if (tally.due(nodes)) demand = tally.conclude(nodes);
    }
  };
  feed(pod("old", "cpu=1,gpu=1"), 50'000);
  CHECK(demand.cpu_per_gpu() == 1);
  feed(pod("new", "cpu=3,gpu=1"), 20'000);
  CHECK(demand.cpu_per_gpu() > 2.9);

  for (int i = 0; i < 3000; ++i) feed(pod("odd", absl::StrCat("cpu=", i + 1, "m,gpu=1")), 1);
  tally.conclude(nodes);
  CHECK(tally.shapes() == 1024);
}

TEST_CASE("nothing is learned without GPUs, from few pods, or from pods that tell of no demand") {
  const PodBuilder job = pod("u", "cpu=1").share("0.5");
  const struct {
    const char* name;
    NodeInfo node;
    std::vector<PodInfo> pods;
    bool ready;
  } rows[] = {
      {"enough", node("a", "gpu=8"), passers_by(job, 32), true},
      {"too few", node("a", "gpu=8"), passers_by(job, 31), false},
      {"whole GPUs on like nodes", node("a", "gpu=8"), passers_by(pod("u", "gpu=1")), false},
      {"no GPUs", node("a"), passers_by(job), false},
      {"too large for any node", node("a", "gpu=8"), passers_by(pod("u", "cpu=1000").share("0.5")), false},
      {"a DaemonSet's", node("a", "gpu=8"),
       passers_by(PodBuilder(job).with([](PodInfo& p) { p.controller.kind = Name("DaemonSet"); })), false},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    World world;
    world.add(row.node, row.pods, pod("p"));
    world.run();
    CHECK(demand_of(world).ready() == row.ready);
  }
}

TEST_CASE("once pods are seen to end, a node that is nearly free is left to drain") {
  for (const bool pods_end : {false, true}) {
    INFO(pods_end);
    World world;
    world.add(node("a", "cpu=96,gpu=8"), node("b", "gpu=8"), node("c", "gpu=100"),
              pod("last", "gpu=1").on("a"), pod("many", "cpu=10,gpu=4").on("b"),
              passers_by(pod("large", "cpu=64,gpu=8"), 20), passers_by(pod("small", "cpu=6,gpu=1")));
    const std::vector<PodInfo> brief = pod("brief", "gpu=1").on("c").times(100);
    world.add(brief);
    world.run();
    for (const PodInfo& one : pods_end ? brief : std::vector<PodInfo>()) world.remove(one.ref.uid);
    world.add(node("c", "gpu=100").cordon(), passers_by(pod("more", "cpu=6,gpu=1")),
              pod("p", "cpu=20,gpu=1"));
    world.run();
    CHECK(demand_of(world).turnover() == (pods_end ? 1 : 0));
    CHECK(world.node_of("p") == (pods_end ? "b" : "a"));
  }
}

}  // namespace muster::testing
