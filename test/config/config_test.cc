#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/config/fixtures.h"

namespace muster {
namespace {

struct Refused {
  std::string text;
  const char* error;  // How it starts.
};

void check_refused(std::initializer_list<Refused> rows) {
  for (const Refused& row : rows) {
    INFO(row.text);
    CHECK_THAT(error_in(row.text), Catch::Matchers::StartsWith(row.error));
  }
}

std::string plugins(std::string_view entries) { return absl::StrCat("plugins: {", entries, "}"); }
std::string expression(std::string_view fields) {
  return shard(absl::StrCat("nodeSelector: {matchExpressions: [{", fields, "}]}"));
}

TEST_CASE("a queue has its quota, limit and weight") {
  CHECK(parsed(queue("")).queues == std::vector<QueueSpec>{{.name = Name("q"), .weight = 1}});
  CHECK(parsed(queue("weight: 0")).queues.at(0).weight == 0);
  CHECK(parsed(queue("quota: {cpu: 2}, limit: {pods: 3}, weight: 0.5")).queues.at(0) ==
        QueueSpec{.name = Name("q"), .quota = {{kCpu, 2000}}, .limit = {{kPods, 3}}, .weight = 0.5});
}

TEST_CASE("an amount is counted in its resource's unit") {
  const struct {
    const char* resource;
    const char* text;
    int64_t amount;
  } rows[] = {
      {"cpu", "1.5", 1500},
      {"cpu", "250m", 250},
      {"cpu", "0.0001", 1},
      {"memory", "1.5Gi", 3LL << 29},
      {"memory", "1e3", 1000},
      {"memory", "0.1Ki", 103},
      {"ephemeral-storage", "1500m", 2},
      {"hugepages-2Mi", "0.1Ki", 103},
      {"nvidia.com/gpu", "0", 0},
      {"nvidia.com/gpu", "'8'", 8},
      {"nvidia.com/gpu", "2000m", 2},
      {"example.com/fpga", "1k", 1000},
  };
  for (const auto& row : rows) {
    INFO(row.resource << ": " << row.text);
    const Config config = parsed(queue(absl::StrCat("limit: {", row.resource, ": ", row.text, "}")));
    CHECK(config.queues.at(0).limit == Resources{{Name(row.resource), row.amount}});
  }
}

TEST_CASE("a bad queue is refused") {
  check_refused({
      {queue("limits: {}"), R"(f:4: spec.limits: unknown field; did you mean "limit"?)"},
      {queue("colour: red"), "f:4: spec.colour: unknown field; expected one of quota, limit, weight"},
      {queue("limit: 8"), R"(f:4: spec.limit: must be a map, not "8")"},
      {queue("limit: {cpu: -1}"), "f:4: spec.limit.cpu: must be 0 or more"},
      {queue("limit: {cpu: }"), "f:4: spec.limit.cpu: must be a quantity such as 8, 500m or 64Gi, not null"},
      {queue("limit: {memory: 8GB}"), "f:4: spec.limit.memory: must be a quantity"},
      {queue("limit: {cpu: 1E}"), "f:4: spec.limit.cpu: the amount is too large"},
      {queue("quota: {nvidia.com/gpu: 0.5}"), "f:4: spec.quota.nvidia.com/gpu: must be a whole number"},
      {queue("quota: {pods: 1000001u}"), "f:4: spec.quota.pods: must be a whole number"},
      {queue("quota: {gpu: 1}"), R"(f:4: spec.quota.gpu: unknown resource; did you mean "nvidia.com/gpu"?)"},
      {queue("quota: {CPU: 1}"), R"(f:4: spec.quota.CPU: unknown resource; did you mean "cpu"?)"},
      {queue("quota: {amd.com/GPU: 1}"),
       R"(f:4: spec.quota.amd.com/GPU: unknown resource; did you mean "amd.com/gpu"?)"},
      {queue("quota: {requests.a.io/b: 1}"),
       R"(f:4: spec.quota.requests.a.io/b: unknown resource; did you mean "a.io/b"?)"},
      {queue("quota: {a/b/c: 1}"), R"(f:4: spec.quota.a/b/c: "a/b/c" is not a valid resource name)"},
      {queue("weight: -1"), "f:4: spec.weight: must be 0 or more"},
      {queue("weight: .inf"), "f:4: spec.weight: must be a finite number"},
      {queue("weight: nan"), "f:4: spec.weight: must be a finite number"},
      {queue("weight: 1e999"), "f:4: spec.weight: must be a finite number"},
      {queue("weight: 010"), R"(f:4: spec.weight: "010" may be octal or decimal)"},
      {document("Queue", "", ""), "f:3: metadata.name: a value is required"},
      {document("Queue", "a b", ""), R"(f:3: metadata.name: "a b" cannot be given in a pod's label)"},
      {document("Queue", std::string(64, 'a'), ""), "f:3: metadata.name: "},
      {queue("") + queue(""), R"(f:8: metadata.name: duplicate Queue "q", first declared on line 3)"},
  });
}

TEST_CASE("a shard selects nodes by label") {
  const struct {
    const char* selector;
    Labels labels;
    bool matches;
  } rows[] = {
      {"", {}, true},
      {"{}", {{"a", "b"}}, true},
      {"{matchLabels: {a: b}}", {{"a", "b"}}, true},
      {"{matchLabels: {a: b, c: d}}", {{"a", "b"}}, false},
      {"{matchLabels: {a: true, b: 1.10, c: 007, d: ''}}",
       {{"a", "true"}, {"b", "1.10"}, {"c", "007"}, {"d", ""}},
       true},
      {"{matchExpressions: [{key: a, operator: In, values: [1, 2]}]}", {{"a", "2"}}, true},
      {"{matchExpressions: [{key: a, operator: NotIn, values: [1, 2]}]}", {{"a", "2"}}, false},
      {"{matchExpressions: [{key: a, operator: Exists}]}", {{"a", "2"}}, true},
      {"{matchLabels: {a: b}, matchExpressions: [{key: a, operator: DoesNotExist}]}", {{"a", "b"}}, false},
  };
  for (const auto& row : rows) {
    INFO(row.selector);
    const Config config = parsed(shard(absl::StrCat("nodeSelector: ", row.selector)));
    CHECK(config.shards.at(0).spec.nodes.matches(row.labels) == row.matches);
  }
}

TEST_CASE("the default shard takes plugin settings, and a queue may share a shard's name") {
  const Config config = parsed(document("SchedulingShard", "default", plugins("GpuPacking: {weight: 7}")) +
                               document("Queue", "default", ""));
  CHECK(config.shards.at(0) == ShardConfig{{.name = kDefaultShard}, {{"GpuPacking", {.weight = 7}}}});
  CHECK(config.queues.at(0).name == Name("default"));
}

TEST_CASE("a bad shard is refused") {
  check_refused({
      {shard("nodeSelector: {pool: a}"),
       "f:4: spec.nodeSelector.pool: unknown field; expected one of matchLabels"},
      {shard("nodeSelector: {matchLabels: {a: }}"),
       "f:4: spec.nodeSelector.matchLabels.a: a value is required"},
      {shard("nodeSelector: {matchLabels: {a: [b]}}"),
       "f:4: spec.nodeSelector.matchLabels.a: must be a single value, not a list"},
      {shard("nodeSelector: {matchLabels: {a: b c}}"),
       R"(f:4: spec.nodeSelector.matchLabels.a: "b c" is not a valid label value)"},
      {expression("key: a, operator: notin"),
       R"(f:4: spec.nodeSelector.matchExpressions[0].operator: unknown operator "notin"; did you mean "NotIn"?)"},
      {expression("key: a, operator: Gt, values: [1]"),
       "f:4: spec.nodeSelector.matchExpressions[0].operator: unknown"},
      {expression("key: a, operator: In"),
       "f:4: spec.nodeSelector.matchExpressions[0].values: In needs at least one"},
      {expression("key: a, operator: Exists, values: [b]"),
       "f:4: spec.nodeSelector.matchExpressions[0].values: Exists takes no values"},
      {expression("operator: Exists"), "f:4: spec.nodeSelector.matchExpressions[0].key: a value is required"},
      {shard(plugins("FairShare: {enabled: false}")), "f:4: spec.plugins.FairShare: a shard cannot override"},
      {document("SchedulingShard", "default", "nodeSelector: {}"),
       "f:4: spec.nodeSelector: the shard \"default\""},
      {shard("") + shard(""), "f:8: metadata.name: duplicate SchedulingShard"},
  });
}

TEST_CASE("plugin settings hold only what is written") {
  const Config config = parsed(
      scheduler(plugins("GpuPacking: {weight: 1000000, strategy: Spread}, TaintToleration: {enabled: false}, "
                        "NodePorts: {enabled: Yes}, FairShare: {enabled: off}, NodeResourcesFit: ")));
  CHECK(config.plugins == PluginSettingsByName{{"GpuPacking", {.weight = 1'000'000, .strategy = "Spread"}},
                                               {"TaintToleration", {.enabled = false}},
                                               {"NodePorts", {.enabled = true}},
                                               {"FairShare", {.enabled = false}},
                                               {"NodeResourcesFit", {}}});
}

TEST_CASE("plugin settings are checked against the plugin") {
  const struct {
    const char* entry;
    const char* error;
  } rows[] = {
      {"GPUPacking: {}", R"(GPUPacking: unknown plugin; did you mean "GpuPacking"?)"},
      {"GpuPacking: {wieght: 1}", R"(GpuPacking.wieght: unknown field; did you mean "weight"?)"},
      {"GpuPacking: {weight: 1.5}", "GpuPacking.weight: must be an integer from 0 to 1000000"},
      {"GpuPacking: {weight: -1}", "GpuPacking.weight: must be an integer"},
      {"GpuPacking: {weight: 1000001}", "GpuPacking.weight: must be an integer"},
      {"GpuPacking: {enabled: maybe}", "GpuPacking.enabled: must be true or false"},
      {"GpuPacking: {strategy: binpack}",
       R"(GpuPacking.strategy: unknown strategy "binpack"; did you mean "BinPack"?)"},
      {"GpuPacking: false", "GpuPacking: must be a map"},
      {"NodePorts: {weight: 1}", "NodePorts.weight: NodePorts does not score"},
      {"NodePorts: {strategy: Spread}", "NodePorts.strategy: NodePorts takes no strategy"},
      {"NodePorts: {enabled: false}", "NodePorts.enabled: NodePorts cannot be disabled: it enforces"},
  };
  for (const auto& row : rows) {
    const std::string error = absl::StrCat("f:4: spec.plugins.", row.error);
    check_refused(
        {{scheduler(plugins(row.entry)), error.c_str()}, {shard(plugins(row.entry)), error.c_str()}});
  }
}

TEST_CASE("GpuSharing is on once it is named") {
  using enum GpuSharingPolicy::Mode;
  auto read = [](const char* entry) { return parsed(scheduler(plugins(entry))).gpu_sharing; };
  CHECK(read("GpuPacking: {}").mode == kOff);
  CHECK(read("GpuSharing: ").mode == kReservationPods);
  CHECK(read("GpuSharing: {enabled: false, admission: true}") == GpuSharingPolicy());
  CHECK(read("GpuSharing: {reservation: none, namespace: n, image: i, runtimeClassName: r, standInPods: "
             "true}") == GpuSharingPolicy{kNumbersOnly, Name("n"), "i", Name("r"), false, true});
  CHECK(error_in(scheduler(plugins("GpuSharing: {reservation: Pod}"))).contains("did you mean \"pod\""));
  CHECK(error_in(shard(plugins("GpuSharing: {}"))).contains("a shard cannot override"));
}

TEST_CASE("one SchedulerConfig applies") {
  const auto named = [](const char* name, int weight) {
    return document("SchedulerConfig", name, plugins(absl::StrCat("GpuPacking: {weight: ", weight, "}")));
  };
  for (const std::string& text : {named("", 7), named("other", 7), named("other", 1) + named("batch", 7),
                                  named("", 7) + named("other", 1)}) {
    INFO(text);
    CHECK(parsed(text).plugins.at("GpuPacking").weight == 7);
  }
  check_refused({
      {named("", 1) + named("", 2),
       "f:8: metadata.name: this SchedulerConfig and the one on line 3 both apply"},
      {named("", 1) + named("muster", 2), "f:8: metadata.name: this SchedulerConfig and"},
      {named("batch", 1) + named("muster", 2), "f:8: metadata.name: this SchedulerConfig and"},
      {named("a", 1) + named("a", 2), "f:8: metadata.name: duplicate SchedulerConfig"},
      {named("a", 1) + named("b", 2),
       "f:3: metadata.name: none of the 2 SchedulerConfigs is named after this scheduler (muster, batch)"},
      {named("muster", 1) + named("other", -1), "f:9: spec.plugins.GpuPacking.weight: "},
  });
}

TEST_CASE("a document says what it is") {
  check_refused({
      {document("queue", "q", ""), R"(f:2: kind: unknown kind "queue"; did you mean "Queue"?)"},
      {document("Shard", "q", ""), R"(f:2: kind: unknown kind "Shard"; did you mean "SchedulingShard"?)"},
      {"Kind: Queue", R"(f:1: Kind: unknown field; did you mean "kind"?)"},
      {"spec: {}", "f:1: kind: a value is required"},
      {"kind: Queue", "f:1: apiVersion: a value is required"},
      {"kind: Queue\napiVersion: scheduling.run.ai/v2", "f:2: apiVersion: unknown API version"},
      {"kind: Queue\napiVersion: muster.scheduler/v1\nmetadata:\n  name: q\n  spec: {}",
       "f:5: metadata.spec: unknown field"},
      {"kind: List\nitems:\n- kind: Pod", "f:3: items[0].kind: unknown kind"},
      {"- kind: Queue", "f:1: a document must be a map, not a list"},
      {"hello", R"(f:1: a document must be a map, not "hello")"},
      {queue(R"("a\nb": 1)"), R"(f:4: spec.a\nb: unknown field)"},
  });
}

TEST_CASE("a kubectl dump reads as the objects in it") {
  CHECK(parsed(R"(apiVersion: v1
items:
- apiVersion: muster.scheduler/v1
  kind: Queue
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"kind":"Queue"}
    creationTimestamp: "2025-01-01T00:00:00Z"
    generation: 1
    managedFields:
    - fieldsV1: {f:spec: {.: {}}}
    name: q
    resourceVersion: "12"
    uid: 6f1c
  spec: {weight: 2}
  status: {used: {cpu: 1}}
kind: List
metadata:
  resourceVersion: ""
)") == parsed(queue("weight: 2")));
}

}  // namespace
}  // namespace muster
