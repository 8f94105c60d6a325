// kube-scheduler's scorers, to the point, and what its profiles and their arguments do to placements.

#include <catch2/catch_test_macros.hpp>

#include "plugins/image_locality.h"
#include "plugins/node_resources_balanced_allocation.h"
#include "plugins/node_resources_fit.h"
#include "plugins/pod_topology_spread.h"
#include "test/engine/world.h"

namespace muster::testing {
namespace {

using Counts = std::map<std::string, int>;
using Scores = std::vector<int64_t>;
using Service = WorkloadInfo<WorkloadKind::kService>;
using ReplicaSet = WorkloadInfo<WorkloadKind::kReplicaSet>;

Config config_of(std::string_view text) {
  const absl::StatusOr<Config> config = parse_config(text, "f", {.plugins = plugin_traits()});
  REQUIRE(config.status().ToString() == "OK");
  return *config;
}

// `more` may add profiles, and `documents` follow.
Config kube(std::string_view plugin = "NodeAffinity", std::string_view args = "", std::string_view more = "",
            std::string_view documents = "") {
  return config_of(
      absl::StrCat("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n",
                   "profiles: [{schedulerName: muster, pluginConfig: [{name: ", plugin, ", args: {", args,
                   "}}]}, ", more, "]\n---\n", documents));
}

PluginSettings settings_of(const std::string& plugin, std::string_view args) {
  return kube(plugin, args).profiles.at(0).plugins.at(plugin);
}

// The scores of all nodes, by name, for a pod that is not in the cluster.
Scores score_all(const ClusterScore& scorer, const World& world, const PodInfo& info) {
  const Cluster& cluster = world.engine.cluster();
  const Pod waiting{info};
  const auto by_name = cluster.nodes().by_name();
  if (!scorer.applies(cluster, waiting)) return {};
  return scorer.score_all(cluster, waiting, std::vector<const Node*>(by_name.begin(), by_name.end()));
}

TEST_CASE("resource scores are those of kube-scheduler") {
  constexpr std::string_view kWithGpus =
      "scoringStrategy: {type: MostAllocated, resources: [{name: cpu}, {name: nvidia.com/gpu, weight: 3}]}";
  constexpr std::string_view kRatio =
      "scoringStrategy: {type: RequestedToCapacityRatio, requestedToCapacityRatio: {shape: "
      "[{utilization: 20, score: 0}, {utilization: 60, score: 10}, {utilization: 80, score: 5}]}}";
  const struct {
    const char* name;
    std::string_view fit_args;
    const char* running;
    const char* requests;
    int fit;
    int balanced;
  } rows[] = {
      {"seen on an empty node", "", nullptr, "cpu=1,memory=1Gi", 81, 93},
      {"seen beside a pod that asks for no memory", "", "cpu=2", "cpu=1,memory=1Gi", 55, 68},
      {"no requests", "", nullptr, "", 97, 0},
      {"weighted GPUs", kWithGpus, nullptr, "cpu=1,gpu=3", (25 + 3 * 75) / 4, 87},
      {"GPUs that the pod does not ask for", kWithGpus, "gpu=4,cpu=1", "cpu=1", 50, 75},
      {"a ratio on both slopes", kRatio, nullptr, "cpu=3,memory=2Gi", 38, 75},
      {"a ratio that leaves out a score of 0", kRatio, nullptr, "cpu=4,memory=1Gi", 50, 56},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    World world;
    world.add(node("n", "cpu=4,memory=8Gi,gpu=4"));
    if (row.running != nullptr) world.add(pod("running", row.running).on("n"));
    const Node& scored = *world.engine.cluster().nodes().find(Name("n"));
    const Shape shape = *pod("p", row.requests).shape;
    CHECK(NodeResourcesFit(settings_of("NodeResourcesFit", row.fit_args)).score(shape, scored) == row.fit);
    CHECK(NodeResourcesBalancedAllocation().score(shape, scored) == row.balanced);
  }
}

TEST_CASE("balance among three resources is their standard deviation") {
  const NodeResourcesBalancedAllocation plugin(settings_of(
      "NodeResourcesBalancedAllocation", "resources: [{name: cpu}, {name: memory}, {name: nvidia.com/gpu}]"));
  const Node empty{node("n", "cpu=4,memory=8Gi,gpu=4")};
  CHECK(plugin.score(*pod("p", "cpu=1,memory=4Gi,gpu=3").shape, empty) == 79);
}

TEST_CASE("an image counts by its size and by the share of nodes that have it") {
  const Name big("big:1");
  const Name common("common:1");
  World world;
  for (const std::string_view name : {"a", "b"}) {
    NodeInfo info = node(name);
    if (name == "b") info.images.push_back({big, int64_t{1000} << 20});
    info.images.push_back({common, int64_t{10} << 20});
    world.add(info);
  }
  const auto with_images = [](const std::vector<Name>& images) -> PodInfo {
    return pod("p").with([&](PodInfo& p) { p.images = images; });
  };
  CHECK(score_all(ImageLocality(), world, with_images({big})) == Scores{0, 100 * (500 - 23) / (1000 - 23)});
  CHECK(score_all(ImageLocality(), world, with_images({big, common})) ==
        Scores{0, 100 * (510 - 23) / (2000 - 23)});
  CHECK(score_all(ImageLocality(), world, with_images({common, Name("absent:1")})).empty());
  world.add(with_images({big}));
  world.run();
  CHECK(world.node_of("p") == "b");

  NodeInfo late = node("c");
  late.images.push_back({big, int64_t{3000} << 20});
  world.add(late);
  CHECK(score_all(ImageLocality(), world, with_images({big})).back() == 100);
}

TEST_CASE("a pod is spread by default among the pods of its Services and controller") {
  const PodTopologySpread plugin(settings_of("PodTopologySpread", ""));
  World world;
  world.add(node("a").label("topology.kubernetes.io/zone=x"),
            node("b").label("topology.kubernetes.io/zone=x"), node("c"));
  world.add(pod("old").label("app=web,rev=1").on("a"), pod("new").label("app=web,rev=2").on("b"));
  PodBuilder next = pod("next").label("app=web,rev=2");
  CHECK(score_all(plugin, world, next).empty());

  // Before scaling: ln 5 + 2 + 2 ln 4 + 4 on a and b, and 2 on c, which has no zone.
  const Service web{{Name("default"), Name("web"), selector("app=web")}};
  world.engine.apply(
      Replace<Service>{{web, {{Name("default"), Name("other"), selector("app=web,tier=db")}}}});
  CHECK(score_all(plugin, world, next) == Scores{20, 20, 100});
  CHECK(score_all(plugin, world, PodBuilder(next).in("elsewhere")).empty());
  CHECK(score_all(plugin, world, PodBuilder(next).spread("app=web", "rack")).empty());
  CHECK(score_all(PodTopologySpread(), world, next).empty());

  // Only `new` is left to count: 7, 9 and 2.
  next.controller = {Name("apps/v1"), Name("ReplicaSet"), Name("web-2")};
  world.engine.apply(Set<ReplicaSet>{{{Name("default"), Name("web-2"), selector("rev=2")}}});
  CHECK(score_all(plugin, world, next) == Scores{44, 22, 100});

  world.engine.apply(Remove<Service>{web});
  world.engine.apply(Replace<ReplicaSet>{});
  CHECK(score_all(plugin, world, next).empty());
}

TEST_CASE("a pod held back by a default constraint wakes when its Service goes") {
  World world(kube("PodTopologySpread",
                   "defaultingType: List, defaultConstraints: [{maxSkew: 1, topologyKey: rack, "
                   "whenUnsatisfiable: DoNotSchedule}]"));
  const Service web{{Name("default"), Name("web"), selector("app=web")}};
  world.engine.apply(Set<Service>{web});
  world.add(node("n"), pod("p").label("app=web"));
  CHECK(world.run().empty());
  CHECK(world.why("p").contains("missing required label"));
  world.engine.apply(Remove<Service>{web});
  CHECK(world.run().size() == 1);
}

TEST_CASE("a profile's arguments and the layers over it decide placements") {
  const std::string on_b = "{matchFields: [{key: metadata.name, operator: In, values: [b]}]}";
  const std::string packing =
      "apiVersion: muster.scheduler/v1\nspec: {plugins: {GpuPacking: {weight: 50}}}\nkind: ";
  const PodBuilder gpu_pod = pod("p", "cpu=4,memory=16Gi,gpu=1");
  const PodBuilder wanted = pod("p").label("app=wanted");
  const struct {
    const char* name;
    Config config;
    PodInfo pod;
    Counts expected;
  } rows[] = {
      {"muster's own profile packs", {}, gpu_pod, {{"a", 2}}},
      {"kube-scheduler's spreads", kube(), gpu_pod, {{"a", 1}, {"b", 1}}},
      {"a SchedulerConfig lies over it",
       kube("NodeAffinity", "", "", packing + "SchedulerConfig"),
       gpu_pod,
       {{"a", 2}}},
      {"and so does a shard",
       kube("NodeAffinity", "", "", packing + "SchedulingShard\nmetadata: {name: default}"),
       gpu_pod,
       {{"a", 2}}},
      {"each name has its own profile",
       kube("NodeResourcesFit", "scoringStrategy: {type: MostAllocated}",
            "{schedulerName: default-scheduler}"),
       PodBuilder(gpu_pod).foreign(),
       {{"a", 1}, {"b", 1}}},
      {"added affinity",
       kube("NodeAffinity",
            absl::StrCat(
                "addedAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [", on_b,
                "]}}")),
       gpu_pod,
       {{"b", 2}}},
      {"an added preference",
       kube("NodeAffinity",
            absl::StrCat(
                "addedAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: ",
                on_b, "}]}")),
       gpu_pod,
       {{"b", 2}}},
      {"an ignored resource",
       kube("NodeResourcesFit", "ignoredResources: [x.io/y]"),
       pod("p", "cpu=20,x.io/y=1"),
       {{"a", 1}, {"b", 1}}},
      {"an ignored group",
       kube("NodeResourcesFit", "ignoredResourceGroups: [x.io]"),
       pod("p", "cpu=20,x.io/y=1"),
       {{"a", 1}, {"b", 1}}},
      {"cpu cannot be ignored", kube("NodeResourcesFit", "ignoredResources: [cpu]"), pod("p", "cpu=33"), {}},
      {"another pod's required affinity attracts", kube(), wanted, {{"b", 2}}},
      {"unless it has no weight", kube("InterPodAffinity", "hardPodAffinityWeight: 0"), wanted, {{"a", 2}}},
      {"or is ignored",
       kube("InterPodAffinity", "ignorePreferredTermsOfExistingPods: true"),
       wanted,
       {{"a", 2}}},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    World world(row.config);
    world.add(node("a", "gpu=8"), node("b", "gpu=8"));
    if (row.pod.labels == wanted.labels) {
      world.add(pod("admirer", "cpu=8").near("app=wanted", "kubernetes.io/hostname").on("b"));
    }
    world.add(PodBuilder{row.pod}.times(2));
    world.run();
    CHECK(world.nodes_of("p") == row.expected);
  }
}

}  // namespace
}  // namespace muster::testing
