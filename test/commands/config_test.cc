// `muster config defaults`, `check` and `import`, through the binary.

#include <absl/strings/str_split.h>

#include "config/writer.h"
#include "config/yaml_tree.h"
#include "plugins/registry.h"
#include "test/commands/shell.h"
#include "test/paths/paths.h"

namespace muster::launcher {
namespace {

Config parsed(std::string_view text) {
  absl::StatusOr<Config> config = parse_config(text, "out", {plugin_traits(), {"muster"}});
  INFO(text << config.status());
  REQUIRE(config.ok());
  return *std::move(config);
}

// Each plugin that runs, and each weight, in their order.
std::vector<std::string> outline(const Profile& profile) {
  std::vector<std::string> lines;
  lines.reserve(2 * profile.owned.size());
  const auto type = [](const auto* plugin) { return std::string(typeid(*plugin).name()); };
  for (const auto& plugin : profile.owned) lines.push_back(type(plugin.get()));
  for (const auto& [scorer, weight] : profile.scores) lines.push_back(type(scorer) + std::to_string(weight));
  for (const auto& [scorer, weight] : profile.cluster_scores)
    lines.push_back(type(scorer) + std::to_string(weight));
  return lines;
}

std::string foreign_queue(std::string_view version, std::string_view name, std::string_view rest) {
  return absl::StrCat("---\napiVersion: ", version, "\nkind: Queue\nmetadata: {name: ", name, "}\n", rest,
                      "\n");
}
std::string kai(std::string_view name, std::string_view rest) {
  return foreign_queue("scheduling.run.ai/v2", name, rest);
}
std::string volcano(std::string_view name, std::string_view rest) {
  return foreign_queue("scheduling.volcano.sh/v1beta1", name, rest);
}
std::string kube_config(std::string_view rest) {
  return absl::StrCat("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n", rest,
                      "\n");
}

TEST_CASE("the printed defaults schedule as no config does") {
  Shell shell;
  const Config config = parsed(shell.succeed("muster config defaults | tee defaults.yaml").out);
  CHECK(config.notices.empty());
  CHECK(config.plugins.size() == plugin_traits().size() - 1);  // GpuSharing is part of the Policy.
  CHECK(policy_of(config, {}) == policy_of(Config(), {}));
  CHECK(outline(make_profiles(config).base) == outline(make_profiles(Config()).base));

  const std::string simulate =
      R"(muster simulate -o json --fill --nodes="$root/examples/trace-nodes.csv" --pods="$root/examples/trace-pods.csv")";
  const Json with = parse_json(shell.succeed(simulate + " --config=defaults.yaml").out);
  const Json without = parse_json(shell.succeed(simulate).out);
  CHECK(!with["placements"].items().empty());
  CHECK(with["placements"] == without["placements"]);
  CHECK(with["waiting"] == without["waiting"]);
}

TEST_CASE("the printed defaults have every field that the reader knows") {
  Shell shell;
  shell.write("c.yaml", "{apiVersion: muster.scheduler/v1, kind: SchedulerConfig, spec: {zzzzzzzzzzzz: 1}}");
  const std::string errors = shell.run("muster config check c.yaml").errors;
  REQUIRE_THAT(errors, ContainsSubstring("plugins"));
  const std::string defaults = shell.succeed("muster config defaults").out;
  for (const std::string_view field :
       absl::StrSplit(errors.substr(errors.find("plugins")), absl::ByAnyChar(", \"\n"), absl::SkipEmpty())) {
    CHECK_THAT(defaults, ContainsSubstring(absl::StrCat("\n  ", field, ":")));
  }
}

TEST_CASE("config check reads as the daemon does") {
  Shell shell;
  const std::string queue = "apiVersion: muster.scheduler/v1\nkind: Queue\nmetadata: {name: a}\nspec:\n";
  shell.write("good", queue);
  shell.write("bad", queue + "  limits: {}\n");
  shell.write("slashes", "// Queues.\n" + queue);
  shell.write("kube", kube_config("parallelism: 4"));
  const struct {
    const char* arguments;
    int exit_code;
    const char* out;
    const char* errors;
  } rows[] = {
      {"good", 0, "good: valid: 1 queue, 0 shards, 0 plugin settings\n", ""},
      {"- <good", 0, "<stdin>: valid: 1 queue", ""},
      {"--config=kube", 0, "1 kube-scheduler profile, 1 notice", "kube:3: parallelism: ignored"},
      {"bad", 1, "", "bad:5: spec.limits: unknown field"},
      {"bad good", 1, "good: valid", "1 of 2 files"},
      {"- </dev/null", 0, "holds no documents", ""},
      {"slashes", 1, "", "a comment starts with #"},
      {"missing", 1, "", "missing: cannot read"},
      {"", 1, "", "needs a FILE"},
  };
  for (const auto& row : rows) {
    INFO(row.arguments);
    const Ran ran = shell.run(absl::StrCat("muster config check ", row.arguments));
    CHECK(ran.exit_code == row.exit_code);
    CHECK_THAT(ran.out, ContainsSubstring(row.out));
    CHECK_THAT(ran.errors, ContainsSubstring(row.errors));
  }
}

TEST_CASE("written queues and text read back the same") {
  const Config example = parsed(read_file(in_sources("config/example.yaml")));
  std::string text = "{apiVersion: muster.scheduler/v1, kind: SchedulingShard, metadata: {name: serving}}\n";
  for (const QueueSpec& queue : example.queues) text += "---\n" + queue_document(queue);
  CHECK(parsed(text).queues == example.queues);

  for (const std::string word :
       {"true", "No", "null", "~", "1e3", "0x1", "a: b", "a #b", "", "\"\\\n", "*a"}) {
    INFO(word);
    const auto documents = parse_yaml("key: " + yaml_text(word), "text");
    REQUIRE(documents.ok());
    const YamlNode& value = *documents->front().node->entries.at(0).node;
    CHECK(value.text == word);
    CHECK(value.quoted);
  }
}

TEST_CASE("imported queues keep their terms, with nothing to remark on") {
  Shell shell;
  shell.write("kai", kai("'true'", R"(spec:
  priority: 150
  preemptMinRuntime: 10m
  reclaimMinRuntime: 10m
  resources:
    gpu: {quota: 8, limit: 16, overQuotaWeight: 0.1}
    cpu: {quota: 1500, limit: -1}
    memory: {quota: 2000, limit: -1})"));
  shell.write("volcano", R"({"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "QueueList", "items": [
    {"metadata": {"name": "1e3", "uid": "u"}, "status": {"state": "Closed"},
     "spec": {"parent": "true", "weight": 3, "reclaimable": false, "capability": {"memory": "8Gi"}}}]})");
  const Ran ran = shell.succeed("muster config import -f kai - <volcano");
  const Name& gpu = kGpuResources.front();
  const std::vector<QueueSpec> expected = {{.name = Name("true"),
                                            .quota = {{gpu, 8}, {kCpu, 1500}, {kMemory, 2'000'000'000}},
                                            .limit = {{gpu, 16}},
                                            .weight = 0.1,
                                            .priority = 50,
                                            .min_runtime = absl::Minutes(10)},
                                           {.name = Name("1e3"),
                                            .limit = {{kMemory, int64_t{8} << 30}},
                                            .weight = 3,
                                            .parent = Name("true"),
                                            .paused = true,
                                            .reclaimable = false}};
  CHECK(parsed(ran.out).queues == expected);
  CHECK_THAT(ran.out, ContainsSubstring("name: \"true\"") && ContainsSubstring("name: \"1e3\""));
  CHECK(ran.errors.empty());
}

TEST_CASE("an imported profile runs the plugins and weights of the original") {
  for (const char* profile : {
           "{}",
           "{plugins: {score: {disabled: [{name: '*'}], enabled: [{name: GpuPacking, weight: 7}]}}}",
           "{plugins: {multiPoint: {enabled: [{name: NodeAffinity}], disabled: [{name: "
           "DefaultPreemption}]}}}",
           "{pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}]}",
       }) {
    INFO(profile);
    Shell shell;
    shell.write("in", kube_config(absl::StrCat("profiles: [", profile, "]")));
    const Config original = parsed(shell.read("in"));
    const Config imported = parsed(shell.succeed("muster config import in").out);
    const ProfileConfig& only = original.profiles.front();
    CHECK(outline(make_profiles(imported).base) ==
          outline(make_profiles(original).of(only.scheduler, Name())));
    CHECK(imported.plugins.at("NodeResourcesFit").strategy == only.plugins.at("NodeResourcesFit").strategy);
    CHECK(imported.evict == (only.preempts ? EvictionPolicy::Scope::kAll : EvictionPolicy::Scope::kNone));
  }
}

TEST_CASE("import lists what it leaves out or changes, and its output is valid") {
  const std::string profiles = kube_config("profiles: [{schedulerName: a}, {schedulerName: b}]");
  const struct {
    std::string input;
    const char* note;
    const char* out = "";
    const char* flags = "";
  } rows[] = {
      {kai("a", "spec: {displayName: A}"), "in:5: spec.displayName: not carried over"},
      {kai("a", "spec: {}"), "spec.resources.cpu.limit: kept", "cpu: 0"},
      {kai("a", "spec: {resources: {gpu: {quota: -1, limit: -1}}}"), "gpu.quota: changed", "gpu: 1P"},
      {kai("a", "spec: {resources: {cpu: {quota: -1, limit: -1}}}"), "cpu.quota: changed", "cpu: 1P"},
      {kai("a", "spec: {resources: {gpu: {quota: -1, limit: 4}}}"), "so it is the limit", "gpu: 4\n  limit"},
      {kai("a", "spec: {resources: {gpu: {quota: 2.5}}}"), "gpu.quota: changed: rounded down", "gpu: 2"},
      {kai("a", "spec: {resources: {memory: {overQuotaWeight: 2}}}"), "memory.overQuotaWeight: not carried"},
      {kai("a", "spec: {reclaimMinRuntime: 1h}"), "spec.preemptMinRuntime: changed", "minRuntime: 1h"},
      {kai("a", "spec: {parentQueue: gone}"), "spec.parentQueue: not carried over"},
      {volcano("a, labels: {team: x}", ""), "metadata.labels.team: not carried over"},
      {volcano("a", "spec: {dequeueStrategy: fifo}"), "spec.dequeueStrategy: not carried over"},
      {volcano("a", "spec: {guarantee: {resource: {cpu: 2}}}"), "lent while idle", "cpu: 2"},
      {volcano("a", "spec: {capability: {gpu: 2}}"), "spec.capability.gpu: not carried over"},
      {volcano("a", "spec: {deserved: {a.io/b: 1.5}}"), "rounded up to 2", "a.io/b: 2"},
      {volcano(
           "a",
           "spec: {affinity: {nodeGroupAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [g]}}}"),
       "spec.affinity.nodeGroupAffinity: not carried over", "paused: true"},
      {volcano("root", "") + volcano("a", "spec: {parent: root}"), "\"root\" stands for", "spec: {}"},
      {volcano("'a: b'", "") + volcano("a", ""), "metadata.name: not carried over: the whole queue"},
      {volcano("a", "---\n{apiVersion: v1, kind: Pod}"), "in:6: kind: not carried over"},
      {kube_config("extenders: [{urlPrefix: 'https://x', filterVerb: f, enableHTTPS: true, httpTimeout: 2s, "
                   "managedResources: [{name: a.io/b, ignoredByScheduler: true}], tlsConfig: {certFile: c, "
                   "keyData: YQ==}}]"),
       "is not verified", "ignoredByScheduler: true"},
      {kube_config("leaderElection: {resourceName: x}"), "--leader-elect-resource-name"},
      {kube_config("parallelism: 4"), "in:3: parallelism: not carried over"},
      {kube_config(""), "default spreading"},
      {profiles, "profiles[1]: not carried over", "name: a"},
      {profiles, "profiles[0]: not carried over", "name: b", "--scheduler-name=b"},
      {kube_config(
           "profiles: [{plugins: {score: {enabled: [{name: Mine}, {name: ImageLocality, weight: 9}]}}}]"),
       "score.enabled[0]: not carried over: unknown plugin", "weight: 9"},
      {kube_config("profiles: [{plugins: {filter: {disabled: [{name: NodePorts}]}}}]"),
       "filter.disabled[0]: not carried over: NodePorts cannot be disabled"},
      {kube_config(
           "profiles: [{pluginConfig: [{name: InterPodAffinity, args: {hardPodAffinityWeight: 5}}]}]"),
       "args.hardPodAffinityWeight: not carried over"},
      {kube_config("profiles: [{pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: "
                   "RequestedToCapacityRatio, requestedToCapacityRatio: {shape: [{}, {utilization: 9, score: "
                   "9}]}}}}]}]"),
       "scoringStrategy.type: changed", "MostAllocated"},
  };
  Shell shell;
  for (const auto& row : rows) {
    INFO(row.input);
    shell.write("in", row.input);
    const Ran ran = shell.succeed(absl::StrCat("muster config import in ", row.flags));
    CHECK_THAT(ran.errors, ContainsSubstring(row.note));
    CHECK_THAT(ran.out, ContainsSubstring(row.out));
    parsed(ran.out);
  }
}

TEST_CASE("import refuses bad input with its place, and prints nothing") {
  const struct {
    std::string input;
    const char* error;
  } rows[] = {
      {"", "nothing to import"},
      {"{apiVersion: scheduling.run.ai/v2, kind: queue}", "did you mean \"Queue\""},
      {"just text", "in:1: a document must be a map"},
      {kai("a", "spec: {resources: {gpu: {quota: -2}}}"), "in:5: spec.resources.gpu.quota: must be"},
      {kai("a", "spec: {resources: {gpu: {quota: nan}}}"), "in:5: spec.resources.gpu.quota: must be"},
      {kai("a", "spec: {preemptMinRuntime: soon}"), "in:5: spec.preemptMinRuntime: must be"},
      {volcano("a", "spec: {capability: {cpu: lots}}"), "in:5: spec.capability.cpu: must be"},
      {volcano("a", "spec: {parent: b}") + volcano("b", "spec: {parent: a}"), "a cycle"},
      {volcano("a", "") + kai("a", ""), "a different queue named \"a\" is at in:4"},
      {kube_config("profile: []"), "in:3: profile: unknown field"},
  };
  Shell shell;
  for (const auto& row : rows) {
    INFO(row.input);
    shell.write("in", row.input);
    const Ran ran = shell.run("muster config import in");
    CHECK(ran.exit_code == 1);
    CHECK(ran.out.empty());
    CHECK_THAT(ran.errors, ContainsSubstring(row.error));
  }
}

}  // namespace
}  // namespace muster::launcher
