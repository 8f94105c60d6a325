// Which nodes a pod may use, and which of them it gets.

#include <format>

#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

std::string spec(std::string_view fields) { return std::format(R"({{"spec": {{{}}}}})", fields); }

std::string selecting(std::string_view key, std::string_view value) {
  return spec(std::format(R"("nodeSelector": {{"{}": "{}"}})", key, value));
}

std::string container(std::string_view name, std::string_view memory, bool sidecar = false) {
  return std::format(
      R"({{"name": "{}", "image": "example.com/work:1", {} "resources": {{"requests": {{"memory": "{}"}}}}}})",
      name, sidecar ? R"("restartPolicy": "Always",)" : "", memory);
}

Json runtime_class(std::string_view name, std::string_view fields) {
  return parse_json(std::format(R"({{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass",
      "metadata": {{"name": "{0}"}}, "handler": "{0}", {1}}})",
                                name, fields));
}

TEST_CASE_METHOD(Scenario, "requests are compared exactly, however large") {
  api.create(node({.name = "box", .cpu = "2500m", .memory = "3Gi"}));
  api.create(pod({.name = "excess-byte", .memory = "3221225473"}));
  api.create(pod({.name = "excess-millicore", .cpu = "2501m"}));
  api.create(pod({.name = "excess-past-64-bits", .memory = "100E"}));
  api.create(pod({.name = "excess-once-scaled", .cpu = "10P"}));
  api.create(pod({.name = "excess-once-added",
                  .extra = spec(std::format(R"("containers": [{}, {}])", container("a", "6Ei"),
                                            container("b", "6Ei")))}));
  start();
  expect({{.pods = "excess", .waiting = 5, .says = {".+"}}});
  api.create(pod({.name = "snug", .cpu = "2.5", .memory = "3221225472"}));
  expect({{.pods = "snug", .bound = 1}, {.pods = "excess", .waiting = 5}});
}

TEST_CASE_METHOD(Scenario, "a pod's size counts sidecars, init containers, overhead and pod-level requests") {
  api.create(runtime_class("heavy", R"("overhead": {"podFixed": {"memory": "2Gi"}})"));
  const std::string sidecar = container("logs", "2Gi", true);
  const std::string fetch = container("fetch", "5Gi");
  const struct {
    const char* name;
    std::string fields;  // Beside a container of 1Gi.
    int gibibytes;
  } rows[] = {
      {"sidecar", std::format(R"("initContainers": [{}])", sidecar), 3},
      {"init-after-sidecar", std::format(R"("initContainers": [{}, {}])", sidecar, fetch), 7},
      {"init-before-sidecar", std::format(R"("initContainers": [{}, {}])", fetch, sidecar), 5},
      {"overhead", std::format(R"("initContainers": [{}], "runtimeClassName": "heavy")", sidecar), 5},
      {"pod-level", R"("resources": {"requests": {"memory": "4Gi"}})", 4},
  };
  // Each row's two nodes are an exact fit and a mebibyte short, so any other size shows.
  std::vector<Expectation> expectations;
  for (const auto& row : rows) {
    for (const int shortfall : {0, 1}) {
      api.create(node({.name = std::format("{}-{}", row.name, shortfall),
                       .memory = std::format("{}Mi", row.gibibytes * 1024 - shortfall),
                       .labels = {{"row", row.name}}}));
    }
    api.create_all(pods(
        2, {.name = row.name,
            .memory = "1Gi",
            .extra = spec(std::format(R"("nodeSelector": {{"row": "{}"}}, {})", row.name, row.fields))}));
    // Before Kubernetes 1.34, the API server drops pod-level requests.
    if (row.name == std::string_view("pod-level") && api.get("/version")["minor"].as_string() < "34")
      continue;
    expectations.push_back({.pods = row.name, .bound = 1, .waiting = 1, .says = {"Insufficient memory"}});
  }
  start();
  expect(expectations);
}

TEST_CASE_METHOD(Scenario, "taints, cordons and node affinity keep pods off nodes") {
  api.create(node({.name = "spot", .extra = spec(R"("taints": [{"key": "spot", "effect": "NoExecute"}])")}));
  api.create(node({.name = "draining", .extra = spec(R"("unschedulable": true)")}));
  api.create(pod({.name = "wary"}));
  api.create(
      pod({.name = "bold", .extra = spec(R"("tolerations": [{"key": "spot", "operator": "Exists"}])")}));
  api.create(pod({.name = "picky", .extra = spec(R"("affinity": {"nodeAffinity": {
      "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
          {"matchExpressions": [{"key": "generation", "operator": "Gt", "values": ["4"]}]}]}}})")}));
  start();
  expect({{.pods = "bold", .bound = 1, .on = "spot"},
          {.pods = "wary",
           .waiting = 1,
           .says = {"0/2 nodes are available", "untolerated taint", "unschedulable"}}});

  api.patch(node_path("draining"), parse_json(spec(R"("unschedulable": false)")));
  expect({{.pods = "wary", .bound = 1, .on = "draining"}, {.pods = "picky", .waiting = 1}});

  api.patch(node_path("draining"), parse_json(R"({"metadata": {"labels": {"generation": "5"}}})"));
  expect({{.pods = "picky", .bound = 1, .on = "draining"}});
}

TEST_CASE_METHOD(Scenario, "a node that loses GPUs in use takes only pods that need none") {
  api.create(node({.name = "box", .gpus = 4}));
  api.create(pod({.name = "tenant", .gpus = 4, .node = "box"}));
  start();
  // The label comes in the same write, so a pod that selects it is judged by the new capacity.
  api.patch(node_path("box") + "/status", parse_json(R"({"metadata": {"labels": {"health": "degraded"}},
                                                         "status": {"allocatable": {"nvidia.com/gpu": "2"}}})"));
  api.create(pod({.name = "diagnosis", .cpu = "1", .extra = selecting("health", "degraded")}));
  api.create_all(pods(3, {.name = "queued", .gpus = 1}));
  expect({{.pods = "diagnosis", .bound = 1}, {.pods = "queued", .waiting = 3, .says = {kGpu}}});
  api.remove(pod_path("tenant"));
  expect({{.pods = "queued", .bound = 2, .waiting = 1}});
}

TEST_CASE_METHOD(Scenario, "a terminating pod of another scheduler holds its room until it is gone") {
  api.create(node({.name = "box", .gpus = 1}));
  api.create(pod({.name = "leaving",
                  .gpus = 1,
                  .node = "box",
                  .annotations = {{kLingerAnnotation, "1h"}},
                  .extra = spec(R"("schedulerName": "default-scheduler")")}));
  start();
  api.remove(pod_path("leaving"));
  api.create(pod({.name = "arriving", .gpus = 1}));
  expect({{.pods = "arriving", .waiting = 1, .says = {kGpu}}});
  api.remove_now(pod_path("leaving"));
  expect({{.pods = "arriving", .bound = 1}});
}

TEST_CASE_METHOD(Scenario, "a RuntimeClass has its own reason, and its pods wait while it is gone") {
  const Json kata = runtime_class("kata", R"("overhead": {"podFixed": {"cpu": "1"}}, "scheduling": {
      "nodeSelector": {"virtual": "yes"}, "tolerations": [{"key": "virtual", "operator": "Exists"}]})");
  const std::string in_kata = spec(R"("runtimeClassName": "kata")");
  api.create(kata);
  api.create_all(nodes(3, {.name = "metal"}));
  api.create(node({.name = "vm-small",
                   .cpu = "4",
                   .labels = {{"virtual", "yes"}},
                   .extra = spec(R"("taints": [{"key": "virtual", "effect": "NoSchedule"}])")}));
  api.create(pod({.name = "slim", .cpu = "1", .extra = in_kata}));
  api.create(pod({.name = "stout", .cpu = "4", .extra = in_kata}));
  start();
  expect({{.pods = "slim", .bound = 1, .on = "vm-small"},
          {.pods = "stout",
           .waiting = 1,
           .says = {"0/4 nodes", "1 Insufficient cpu", R"(3 node\(s\) didn't match RuntimeClass "kata")"}}});

  const Expectation parked{
      .pods = "stout", .waiting = 1, .says = {"RuntimeClass.*kata", "^(?!.*Insufficient)"}};
  api.remove(api.path_of(kata));
  expect({parked});
  api.create(node({.name = "vm-large", .labels = {{"virtual", "yes"}}}));
  expect({parked});
  api.create(kata);
  expect({{.pods = "stout", .bound = 1, .on = "vm-large"}});
}

TEST_CASE_METHOD(Scenario, "gated pods and other schedulers' pods are left alone") {
  api.create(node({.name = "box", .gpus = 2}));
  api.create(pod({.name = "foreign", .extra = spec(R"("schedulerName": "someone-else")")}));
  api.create(pod({.name = "duo-open", .gpus = 1, .gang = "duo", .min_members = 2}));
  api.create(pod({.name = "duo-gated",
                  .gpus = 1,
                  .gang = "duo",
                  .min_members = 2,
                  .extra = spec(R"("schedulingGates": [{"name": "example.com/approval"}])")}));
  start();
  expect({{.pods = "duo-open", .waiting = 1, .reason = "WaitingForMembers"},
          {.pods = "duo-gated", .waiting = 1, .reason = "SchedulingGated"}});
  api.patch(pod_path("duo-gated"), parse_json(spec(R"("schedulingGates": null)")));
  expect({{.pods = "duo", .bound = 2}, {.pods = "foreign", .waiting = 1, .says = {"^$"}}});

  kill_all();
  start({.flags = {"--scheduler-name=muster,someone-else"}});
  expect({{.pods = "foreign", .bound = 1}});
}

TEST_CASE_METHOD(Scenario, "a pod that needs a rule that muster lacks waits, and names the rule") {
  api.create(node({.name = "box", .gpus = 2}));
  api.create_all(gang(2, {.name = "split", .annotations = {{"gpu-fraction-num-devices", "2"}}}));
  start();
  expect({{.pods = "split", .waiting = 2, .reason = "InvalidRequest", .says = {"fraction-num-devices"}}});
}

TEST_CASE_METHOD(Scenario, "GPUs are packed, until the config says to spread") {
  configure(document("SchedulerConfig", "muster", ""));
  api.create_all(nodes(5, {.name = "box", .gpus = 8}));
  api.create_all(pods(5, {.name = "job-dense", .gpus = 1, .cpu = "2", .memory = "8Gi"}));
  start();
  expect({{.pods = "job", .bound = 5, .node_count = 1}});

  // These wait for their queue, which arrives together with the new weights.
  api.create_all(pods(4, {.name = "job-sparse", .gpus = 1, .cpu = "2", .memory = "8Gi", .queue = "later"}));
  configure(
      document("Queue", "later", "") +
      document("SchedulerConfig", "muster",
               "plugins: {GpuPacking: {enabled: false}, NodeResourcesFit: {strategy: LeastAllocated}}"));
  expect({{.pods = "job", .bound = 9, .node_count = 5}});
}

TEST_CASE_METHOD(Scenario, "pods without GPUs keep off GPU nodes") {
  api.create(node({.name = "accelerated", .gpus = 8}));
  api.create(node({.name = "plain"}));
  api.create(pod({.name = "trainer", .gpus = 1, .cpu = "8", .node = "accelerated"}));
  api.create_all(pods(3, {.name = "web", .cpu = "8"}));
  start();
  expect({{.pods = "web", .bound = 3, .on = "plain"}});
}

TEST_CASE_METHOD(Scenario, "--shard confines a process to that shard's nodes and pods") {
  configure(document("SchedulingShard", "north", "nodeSelector: {matchLabels: {site: north}}"));
  api.create(node({.name = "north", .gpus = 2, .labels = {{"site", "north"}}}));
  api.create(node({.name = "rest", .gpus = 8}));
  api.create_all(pods(3, {.name = "assigned", .gpus = 1, .labels = {{"muster.scheduler/shard", "north"}}}));
  api.create(pod({.name = "drawn", .extra = selecting("site", "north")}));
  api.create(pod({.name = "unassigned"}));
  const Expectation assigned{.pods = "assigned", .bound = 2, .waiting = 1, .on = "north", .says = {kGpu}};
  sentinel_shard = "north";
  start({.flags = {"--shard=north"}});
  expect({assigned,
          {.pods = "drawn", .bound = 1, .on = "north"},
          {.pods = "unassigned", .waiting = 1, .says = {"^$"}}});

  kill_all();
  start();
  expect({assigned, {.pods = "unassigned", .bound = 1, .on = "rest"}});
}

}  // namespace
}  // namespace muster::launcher
