// `muster simulate -f`: what it reads, what it defaults and what it refuses.

#include <absl/strings/str_replace.h>

#include "test/simulate/command.h"

namespace muster::launcher {
namespace {

std::string manifest(std::string_view version, std::string_view kind, std::string_view metadata,
                     std::string_view body) {
  return absl::StrCat("---\napiVersion: ", version, "\nkind: ", kind, "\nmetadata: {", metadata, "}\n", body,
                      "\n");
}

// It has one GPU.
std::string gpu_node(const std::string& name, const std::string& labels = "", const std::string& spec = "") {
  return manifest("v1", "Node", "name: " + name + ", labels: {" + labels + "}",
                  "spec: {" + spec + "}\nstatus: {capacity: {cpu: 4, nvidia.com/gpu: 1, pods: 10}}");
}

// `name` may be followed by more of the metadata.
std::string pod_with(const std::string& name, const std::string& spec = "",
                     const std::string& container = "resources: {limits: {nvidia.com/gpu: 1}}") {
  return manifest("v1", "Pod", "name: " + name,
                  "spec: {schedulerName: muster, containers: [{name: c, " + container + "}], " + spec + "}");
}

std::string priority_class(const std::string& more = "") {
  return manifest("scheduling.k8s.io/v1", "PriorityClass", "name: high", "value: 100\n" + more);
}

std::string budget(const std::string& spec, const std::string& status = "") {
  return manifest("policy/v1", "PodDisruptionBudget", "name: b",
                  "spec: {selector: {}, " + spec + "}\n" + status);
}

std::string queue_with_limit(int gpus) {
  return manifest("muster.scheduler/v1", "Queue", "name: default",
                  absl::StrCat("spec: {limit: {nvidia.com/gpu: ", gpus, "}}"));
}

TEST_CASE("a pod that is moved comes back in its new place") {
  const std::string input =
      manifest("muster.scheduler/v1", "SchedulerConfig", "name: muster", "spec: {consolidate: true}") +
      gpu_node("a", "big: 'yes'") + gpu_node("b") + pod_with("large", "nodeSelector: {big: 'yes'}") +
      pod_with("web, ownerReferences: [{kind: ReplicaSet, name: w, uid: w, controller: true}]",
               "nodeName: a");
  CHECK(simulate("-f in -o json", {{"in", input}}).decisions() == "large@a web@b -web");
}

TEST_CASE("manifests get what the API server would add") {
  const std::string node = gpu_node("n");
  const std::string contest =
      node + pod_with("low", "nodeName: n") + pod_with("urgent", "priorityClassName: high");
  const std::string gvisor = manifest("node.k8s.io/v1", "RuntimeClass", "name: gvisor",
                                      "overhead: {podFixed: {cpu: 3}}\nscheduling: {nodeSelector: {box: "
                                      "sand}, tolerations: [{key: sand, operator: Exists}]}");
  const std::string apart =
      "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "
      "[{topologyKey: zone, labelSelector: {}, matchLabelKeys: [app]}]}}";
  const std::string port = "ports: [{containerPort: 80}]";
  const std::string member = ", labels: {scheduling.x-k8s.io/pod-group: g}";
  const std::string group =
      manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "name: g", "spec: {minMember: 2}");
  const std::string gang = group + pod_with("a" + member) + pod_with("b" + member);
  const struct {
    const char* name;
    std::string input;
    const char* decisions;
  } rows[] = {
      {"requests from limits, and age from the order", node + pod_with("z") + pod_with("a"), "z@n ?a"},
      {"a dated pod is older than one without a date",
       node + pod_with("a") + pod_with("z, creationTimestamp: 2030-01-01T00:00:00Z"), "z@n ?a"},
      {"a priority class", contest + priority_class(), "urgent@n -low"},
      {"its preemption policy", contest + priority_class("preemptionPolicy: Never"), "?urgent"},
      {"a default priority class", contest + priority_class("globalDefault: true"), "?urgent"},
      {"a budget with no room", contest + priority_class() + budget("minAvailable: 1"), "?urgent"},
      {"a budget with room", contest + priority_class() + budget("maxUnavailable: 100%"), "urgent@n -low"},
      {"a budget's own status",
       contest + priority_class() + budget("minAvailable: 0", "status: {disruptionsAllowed: 0}"), "?urgent"},
      {"a status that kubectl generated",
       contest + priority_class() +
           budget("minAvailable: 0", "status: {disruptionsAllowed: 0, expectedPods: 0}"),
       "urgent@n -low"},
      {"a class's policy beside the pod's own priority",
       node + pod_with("low", "nodeName: n") + pod_with("urgent", "priorityClassName: high, priority: 100") +
           priority_class("preemptionPolicy: Never"),
       "?urgent"},
      {"a RuntimeClass",
       node + gpu_node("s", "box: sand", "taints: [{key: sand, effect: NoSchedule}]") + gvisor +
           pod_with("a", "runtimeClassName: gvisor", "") + pod_with("b", "runtimeClassName: gvisor", ""),
       "a@s ?b"},
      {"host ports",
       node + pod_with("a", "hostNetwork: true", port) + pod_with("b", "hostNetwork: true", port), "a@n ?b"},
      {"matchLabelKeys",
       gpu_node("n", "zone: z") + pod_with("a, labels: {app: x}", apart, "") +
           pod_with("b, labels: {app: y}", apart, "") + pod_with("c, labels: {app: x}", apart, ""),
       "a@n b@n ?c"},
      {"a namespace that is not listed", node + pod_with("a, namespace: ml"), "ml/a@n"},
      {"a gated pod", node + pod_with("a", "schedulingGates: [{name: g}]"), "?a"},
      {"a PodGroup that does not fit", node + gang, "?a ?b"},
      {"a PodGroup that fits", node + gpu_node("o") + gang, "a@n b@o"},
      {"a Queue", node + queue_with_limit(0) + pod_with("a"), "?a"},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    CHECK(simulate("-f in --output=json", {{"in", row.input}}).decisions() == row.decisions);
  }
}

// The API server of the other tests is older than these pod fields, and drops them.
TEST_CASE("a gang of Kubernetes' own Workload or PodGroup starts whole or not at all") {
  const std::string in_group = "schedulingGroup: {podGroupName: g}";
  const std::string policy = "spec: {schedulingPolicy: {gang: {minCount: 2}}}";
  const struct {
    std::string object;
    std::string joins;
  } rows[] = {
      {manifest("scheduling.k8s.io/v1alpha1", "Workload", "name: w",
                "spec: {podGroups: [{name: g, policy: {gang: {minCount: 2}}}]}"),
       "workloadRef: {name: w, podGroup: g}"},
      {manifest("scheduling.k8s.io/v1alpha2", "PodGroup", "name: g", policy), in_group},
      {manifest("scheduling.k8s.io/v1beta1", "PodGroup", "name: g", policy), in_group},
  };
  for (const auto& [object, joins] : rows) {
    INFO(object);
    const std::string input = object + gpu_node("n") + pod_with("a", joins) + pod_with("b", joins);
    CHECK(simulate("-f in --output=json", {{"in", input}}).decisions() == "?a ?b");
    CHECK(simulate("-f in --output=json", {{"in", input + gpu_node("o")}}).decisions() == "a@n b@o");
  }
}

TEST_CASE("every form of a manifest gives the same result") {
  const std::string yaml = gpu_node("n") + pod_with("a");
  const std::string node = R"("metadata": {"name": "n"}, "status": {"allocatable": {"pods": "1"}})";
  const std::string pod =
      R"("metadata": {"name": "a", "annotations": {"x": "\ud83d\ude00"}}, "spec": {"schedulerName": "muster", "containers": [{}]})";
  const std::string typed_node = R"({"apiVersion": "v1", "kind": "Node", )" + node + "}";
  const std::string typed_pod = R"({"apiVersion": "v1", "kind": "Pod", )" + pod + "}";
  const struct {
    const char* name;
    std::string input;
  } rows[] = {
      {"CRLF, a BOM and empty documents",
       "\uFEFF---\r\n" + absl::StrReplaceAll(yaml, {{"\n", "\r\n"}}) + "---\r\n"},
      {"a JSON List",
       R"({"apiVersion": "v1", "items": [)" + typed_node + ",\n" + typed_pod + R"(], "kind": "List"})"},
      {"a JSON array", "[" + typed_node + "," + typed_pod + "]"},
      {"JSON documents", typed_node + "\n---\n" + typed_pod},
      {"typed lists", R"({"items": [{)" + node + R"(}], "kind": "NodeList", "apiVersion": "v1"})" +
                          R"({"kind": "PodList", "apiVersion": "v1", "items": [{)" + pod + "}]}"},
      {"kinds in other letter case",
       R"({"items": [{)" + node + R"(}], "kind": "nodelist", "apiVersion": "v1"})" +
           R"({"kind": "PODLIST", "apiVersion": "v1", "items": [{)" + pod + "}]}"},
      {"a YAML List", "items:\n- " + typed_node + "\nkind: List\n" + pod_with("a", "", "")},
      {"an empty List", yaml + "---\nkind: List\nitems: null\n"},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    const Simulated result = simulate("-f - --output=json <in", {{"in", row.input}});
    CHECK(result.errors.empty());
    CHECK(
        parse_json(result.out) ==
        parse_json(R"({"placements": [{"pod": "default/a", "node": "n"}], "evictions": [], "waiting": []})"));
  }
}

TEST_CASE("an object wins over the config file, and a later file over an earlier one") {
  const std::map<std::string, std::string> files = {
      {"in", gpu_node("n") + pod_with("a")}, {"none", queue_with_limit(0)}, {"one", queue_with_limit(1)}};
  CHECK(simulate("-f in --config=none -o json", files).decisions() == "?a");
  CHECK(simulate("-f in -f one --config=none -o json", files).decisions() == "a@n");
  CHECK(simulate("-f in one none -o json", files).decisions() == "?a");
  CHECK(simulate("-f in --scheduler-name=other -o json", files).decisions().empty());
}

TEST_CASE("what a simulation leaves out is said on stderr") {
  const struct {
    std::string input;
    const char* notice;
  } rows[] = {
      {manifest("v1", "Secret", "name: s", ""), "does not read: 1 Secret (v1)"},
      {manifest("batch/v1", "Job", "name: j", ""), "such as Job default/j, own no pod"},
      {manifest("v1", "Pod", "name: p", "spec: {containers: [{}]}"),
       "1 waiting pod(s) name the scheduler \"default-scheduler\""},
      {manifest("v1", "Node", "name: n", ""), "1 node(s) take no pod"},
      {"", "in holds no objects"},
  };
  for (const auto& row : rows) {
    const Simulated result = simulate("-f in -o json", {{"in", row.input}});
    CHECK(result.decisions().empty());
    CHECK_THAT(result.errors, ContainsSubstring(row.notice));
  }
}

TEST_CASE("a bad manifest is refused with its line and field") {
  const struct {
    std::string input;
    const char* error;
  } rows[] = {
      {pod_with("a", "", "resources: {limits: {memory: 8GB}}"),
       "in:5: spec.containers[0].resources.limits.memory: must be a quantity"},
      {pod_with("a", "priority: 3000000000"), "in:5: spec.priority: the number is out of range"},
      {pod_with("a", "priorityClassName: gone"),
       "in:5: spec.priorityClassName: the input has no PriorityClass"},
      {pod_with("a") + pod_with("a"), "in:7: metadata.name: duplicate Pod \"a\", first given on line 2"},
      {gpu_node("n", "", "taints: none"), "in:5: spec.taints: must be a list"},
      {budget("minAvailable: most"), "in:5: spec.minAvailable: must be a count"},
      {manifest("muster.scheduler/v1", "Queue", "name: q", "spec: {qouta: {}}"), "in:5: spec.qouta"},
      {manifest("v1", "Node", "", ""), "in:2: metadata.name: is required"},
      {"apiVersion: v1\n", "in:1: kind: is required"},
      {"sn,gpu\n", "in:1: must be a map"},
      {"{\"kind\": \"Node\", \"apiVersion\": \"v1\",\n\"metadata\": {\n\"name\": []}}",
       "in:3: metadata.name: must be text"},
      {"{\"kind\": \"Node\",\n\"kind\": \"Pod\"}", "in:2: kind: duplicate key"},
      {"{\"items\": [\n{}", "in:2: invalid JSON"},
      {"{\"a\": " + std::string(100'000, '['), "in:1: nested past the limit of 64 levels"},
      {"a: " + std::string(100, '[') + std::string(100, ']'), "in:1: nested past the limit of 64 levels"},
  };
  for (const auto& row : rows) {
    const Simulated result = simulate("-f in", {{"in", row.input}});
    CHECK(result.exit_code == 1);
    CHECK(result.out.empty());
    CHECK_THAT(result.errors, ContainsSubstring(row.error));
  }
  CHECK_THAT(simulate("-f missing").errors, ContainsSubstring("missing: cannot read the file"));
  CHECK_THAT(simulate("").errors, ContainsSubstring("simulate needs -f FILE"));
}

TEST_CASE("the example's gang reclaims its team's quota") {
  const std::string arguments =
      R"(-f "$examples/cluster.yaml" -f "$examples/pods.yaml" --config="$examples/quotas.yaml")";
  CHECK(simulate(arguments + " -o json").decisions() ==
        "vision/train-0@gpu-b vision/train-1@gpu-b -speech/sweep ?vision/notebook");
  const Simulated table = simulate(arguments);
  CHECK(table.errors.empty());
  CHECK_THAT(table.out, ContainsSubstring("vision/train-0   gpu-b") && ContainsSubstring("100.0% (8 of 8)"));
}

}  // namespace
}  // namespace muster::launcher
