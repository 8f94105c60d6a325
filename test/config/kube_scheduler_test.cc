// KubeSchedulerConfiguration documents: what they give, what is only noted, and what is refused.

#include <map>

#include "test/config/fixtures.h"

namespace muster {
namespace {

using Weights = std::map<std::string, int>;

// `body` starts on line 3.
std::string kube(std::string_view body) {
  return absl::StrCat("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n", body,
                      "\n---\n");
}
std::string with_plugins(std::string_view plugins) {
  return kube(absl::StrCat("profiles: [{plugins: {", plugins, "}}]"));
}
std::string with_args(std::string_view plugin, std::string_view args) {
  return kube(absl::StrCat("profiles: [{pluginConfig: [{name: ", plugin, ", args: {", args, "}}]}]"));
}

Weights scorers_in(const std::string& text) {
  const Config config = parsed(text);
  Weights weights;
  for (const auto& [name, settings] : config.profiles.at(0).plugins) {
    // VolumeBinding is at the score point, and scores nothing.
    if (settings.enabled == true && name != "VolumeBinding") weights[name] = settings.weight.value_or(0);
  }
  return weights;
}

TEST_CASE("plugins are merged by kube-scheduler's rules") {
  const Weights defaults = {{"TaintToleration", 3},   {"NodeAffinity", 2},
                            {"PodTopologySpread", 2}, {"InterPodAffinity", 2},
                            {"NodeResourcesFit", 1},  {"NodeResourcesBalancedAllocation", 1},
                            {"ImageLocality", 1}};
  const struct {
    const char* plugins;
    Weights changed;  // 0 for one that is gone.
  } rows[] = {
      {"", {}},
      {"multiPoint: {disabled: [{name: ImageLocality}]}", {{"ImageLocality", 0}}},
      {"multiPoint: {enabled: [{name: TaintToleration}]}", {{"TaintToleration", 1}}},
      {"multiPoint: {enabled: [{name: NodeAffinity, weight: 9}]}", {{"NodeAffinity", 9}}},
      {"multiPoint: {enabled: [{name: NodeAffinity, weight: 9}]}, score: {enabled: [{name: NodeAffinity, "
       "weight: 0}]}",
       {{"NodeAffinity", 1}}},
      {"score: {disabled: [{name: NodeAffinity}]}", {{"NodeAffinity", 0}}},
      {"score: {disabled: [{name: NodeAffinity}], enabled: [{name: NodeAffinity, weight: 14631}]}",
       {{"NodeAffinity", 14631}}},
      {"multiPoint: {disabled: [{name: ImageLocality}]}, score: {enabled: [{name: ImageLocality, weight: "
       "4}]}",
       {{"ImageLocality", 4}}},
      {"score: {enabled: [{name: GpuPacking, weight: 5}]}", {{"GpuPacking", 5}}},
  };
  for (const auto& row : rows) {
    INFO(row.plugins);
    Weights expected = row.changed;
    expected.insert(defaults.begin(), defaults.end());
    std::erase_if(expected, [](const auto& entry) { return entry.second == 0; });
    CHECK(scorers_in(with_plugins(row.plugins)) == expected);
  }
  CHECK(scorers_in(with_plugins("preScore: {disabled: [{name: '*'}]}, score: {disabled: [{name: '*'}]}"))
            .empty());
}

TEST_CASE("profiles give the scheduler's names, unless a flag does") {
  const std::string two = kube("profiles: [{schedulerName: a}, {schedulerName: b}]");
  const struct {
    std::string text;
    std::vector<std::string> flag;
    std::vector<std::string> served;
  } rows[] = {
      {kube(""), {}, {"default-scheduler"}},
      {kube("profiles: [{}]"), {}, {"default-scheduler"}},
      {two, {}, {"a", "b"}},
      {two, {"b"}, {"b"}},
      {kube("profiles: [{schedulerName: a}]"), {"x", "y", "x"}, {"x", "y"}},
  };
  for (const auto& row : rows) {
    INFO(row.text);
    const auto config = parse_config(row.text, "f", {context().plugins, row.flag, !row.flag.empty()});
    REQUIRE(config.ok());
    CHECK(policy_of(*config, {Name("muster")}).scheduler_names ==
          std::vector<Name>(row.served.begin(), row.served.end()));
  }
  CHECK(parse_config(two, "f", {context().plugins, {"c"}, true}).status().message() ==
        R"(f:3: profiles: --scheduler-name gives "c", which is none of these 2 profiles)");
}

TEST_CASE("the eviction policy comes from the SchedulerConfig and the profiles") {
  using enum EvictionPolicy::Scope;
  const std::vector<Name> profile = {Name("default-scheduler")};
  const struct {
    std::string text;
    EvictionPolicy expected;
  } rows[] = {
      {"", {.scope = kOwn}},
      {scheduler("evict: none, gangGracePeriod: 1m30s"),
       {.scope = kNone, .gang_grace_period = absl::Seconds(90)}},
      {scheduler("evict: all"), {.scope = kAll}},
      {kube(""), {.scope = kAll}},
      {kube("") + scheduler("evict: own"), {.scope = kOwn}},
      {with_plugins("multiPoint: {disabled: [{name: DefaultPreemption}]}"),
       {.scope = kAll, .never_for = profile}},
      {with_plugins("postFilter: {disabled: [{name: '*'}]}"), {.scope = kAll, .never_for = profile}},
  };
  for (const auto& row : rows) {
    INFO(row.text);
    CHECK(policy_of(parsed(row.text), {}).eviction == row.expected);
  }
  CHECK(error_in(scheduler("evict: All")).ends_with(R"(did you mean "all"?)"));
  for (const char* period : {"10", "-1s", "inf"}) {
    CHECK(error_in(scheduler(absl::StrCat("gangGracePeriod: ", period)))
              .starts_with("f:4: spec.gangGracePeriod: must be a duration"));
  }
}

TEST_CASE("leader election and the connection are read beside other documents") {
  const Config config = parsed(queue("") + kube(R"(clientConnection: {kubeconfig: /etc/k}
leaderElection: {leaderElect: false, resourceName: lock, resourceNamespace: "", leaseDuration: 1m, retryPeriod: 0s})"));
  CHECK(config.queues.size() == 1);
  CHECK(config.process == ProcessConfig{.kubeconfig = "/etc/k",
                                        .leader_elect = false,
                                        .lease_name = "lock",
                                        .lease_duration = absl::Minutes(1)});
}

TEST_CASE("workloads are read only for default spread constraints") {
  CHECK(reads_workloads(parsed(kube(""))));
  CHECK_FALSE(reads_workloads(parsed(with_args("PodTopologySpread", "defaultingType: List"))));
  CHECK_FALSE(reads_workloads(parsed(queue(""))));
}

TEST_CASE("a setting without meaning is noted once, unless it has its default value") {
  for (const std::string& text :
       {kube("parallelism: 4"), kube("percentageOfNodesToScore: 50"), kube("podMaxBackoffSeconds: 60"),
        kube("enableProfiling: false"), kube("clientConnection: {qps: 500}"),
        with_plugins("score: {disabled: [{name: SelectorSpread}]}"),
        with_args("VolumeBinding", "bindTimeoutSeconds: 5"),
        with_args("DefaultPreemption", "minCandidateNodesAbsolute: 1"), with_args("ImageLocality", "a: b")}) {
    INFO(text);
    const std::vector<std::string> notices = parsed(text).notices;
    REQUIRE(notices.size() == 1);
    CHECK(notices[0].starts_with("f:3: "));
    CHECK(notices[0].contains(": ignored: "));
  }
  CHECK(parsed(kube("parallelism: 16\nextenders: []\nclientConnection: {qps: 50}")).notices.empty());
}

TEST_CASE("a KubeSchedulerConfiguration that muster cannot honour is refused at its field") {
  const auto constraints = [](std::string_view list) {
    return with_args("PodTopologySpread",
                     absl::StrCat("defaultingType: List, defaultConstraints: [", list, "]"));
  };
  const std::string zone = "{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}";
  const struct {
    std::string text;
    const char* error;
  } rows[] = {
      {kube("profile: []"), R"(f:3: profile: unknown field; did you mean "profiles"?)"},
      {"kind: KubeSchedulerConfiguration\napiVersion: kubescheduler.config.k8s.io/v1beta3",
       "f:2: apiVersion: unknown API version"},
      {kube("") + kube(""),
       "f:6: kind: a file holds one KubeSchedulerConfiguration, and there is one on line 2"},
      {kube("extenders: [{urlPrefix: x}]"), "f:3: extenders[0].urlPrefix: must be a URL"},
      {kube("leaderElection: {resourceLock: endpoints}"), R"(resourceLock: must be "leases")"},
      {kube("profiles: [{schedulerName: a}, {schedulerName: a}]"), "profiles[1].schedulerName: duplicate"},
      {kube("profiles: [{schedulerName: a}, {}]"), "profiles[1].schedulerName: a value is required"},
      {kube("profiles: [{schedulerName: 'a b'}]"), "is not a valid scheduler name"},
      {with_plugins("scoring: {}"), "plugins.scoring: unknown field"},
      {with_plugins("permit: {enabled: [{name: Coscheduling}]}"), "enabled[0].name: unknown plugin"},
      {with_plugins("score: {enabled: [{name: NodePorts}]}"), "NodePorts is not a score plugin"},
      {with_plugins("score: {enabled: [{name: ImageLocality}, {name: ImageLocality}]}"), "enabled twice"},
      {with_plugins("filter: {disabled: [{name: NodePorts}]}"),
       "filter.disabled: NodePorts cannot be disabled"},
      {with_plugins("multiPoint: {disabled: [{name: NodeAffinity}]}"), "disable it under plugins.score"},
      {with_plugins("multiPoint: {disabled: [{name: '*'}]}"), "multiPoint.disabled: SchedulingGates cannot"},
      {with_plugins("multiPoint: {disabled: [{name: FairShare}]}"), "belong in a SchedulerConfig"},
      {with_args("NodeResourceFit", ""), R"(did you mean "NodeResourcesFit"?)"},
      {with_args("NodeResourcesFit", "kind: NodeAffinityArgs"), "args.kind: unknown kind"},
      {with_args("NodeResourcesFit", "scoringStrategy: {}"), "scoringStrategy.type: a value is required"},
      {with_args("NodeResourcesFit", "scoringStrategy: {type: RequestedToCapacityRatio}"),
       "shape: at least one point"},
      {with_args("NodeResourcesFit",
                 "scoringStrategy: {type: MostAllocated, resources: [{name: cpu, weight: 101}]}"),
       "weight: must be an integer from 0 to 100"},
      {with_args("NodeResourcesFit", "ignoredResourceGroups: [a.com/b]"),
       "ignoredResourceGroups[0]: a group is"},
      {with_args("NodeResourcesBalancedAllocation", "resources: [{name: cpu}, {name: cpu}]"),
       R"(lists "cpu" twice)"},
      {with_args("NodeAffinity",
                 "addedAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: "
                 "[{matchExpressions: [{key: a, operator: Gt, values: [x]}]}]}}"),
       "Gt needs exactly one value, an integer"},
      {with_args("PodTopologySpread", absl::StrCat("defaultConstraints: [", zone, "]")),
       "needs `defaultingType: List`"},
      {constraints(absl::StrCat(zone, ",", zone)), "defaultConstraints[1]: repeats"},
      {constraints("{labelSelector: {}}"), "labelSelector: must not be set"},
      {with_args("VolumeBinding", "shape: [{utilization: 0}]"),
       "shape: muster does not score nodes by storage"},
  };
  for (const auto& row : rows) {
    INFO(row.text << error_in(row.text));
    CHECK(error_in(row.text).contains(row.error));
  }
}

}  // namespace
}  // namespace muster
