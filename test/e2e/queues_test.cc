// Queues, held room and the repair of gangs on a real API server.

#include <format>
#include <map>

#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

constexpr const char* kMaxRuntimeKey = "muster.scheduler/max-runtime";

// A full cluster: a gang of three on n-0 to n-2, and pods of a lower priority on n-3 and n-4.
struct RunningGang : Scenario {
  RunningGang() {
    add_priority_class("training", 100);
    api.create_all(nodes(5, {.name = "n", .gpus = 4}));
    for (int i = 0; i < 3; ++i) api.create(member(std::format("train-{}", i), std::format("n-{}", i)));
    for (int i = 3; i < 5; ++i) {
      api.create(pod({.name = std::format("filler-{}", i), .gpus = 4, .node = std::format("n-{}", i)}));
    }
    start();
    before = survivors();
  }

  static Json member(const std::string& name, const std::string& node_name) {
    return pod({.name = name,
                .gpus = 4,
                .gang = "train",
                .min_members = 3,
                .node = node_name,
                .extra = R"({"spec": {"priorityClassName": "training"}})"});
  }

  Json::Array survivors() {
    Json::Array uids;
    for (const char* name : {"train-1", "train-2"})
      uids.push_back(api.get(pod_path(name))["metadata"]["uid"]);
    return uids;
  }

  // As the gang's controller would.
  void replace_lost_member() {
    await("train-0 to be gone",
          [&] { return api.send({.path = pod_path("train-0")}).value().status == 404; });
    api.create(member("train-0", ""));
    expect({{.pods = "train", .bound = 3, .node_count = 3}, {.pods = "filler", .bound = 1}});
    CHECK_FALSE(find_pods(api, "train").nodes().contains("n-0"));
    CHECK(survivors() == before);
  }

  Json::Array before;
};

}  // namespace

TEST_CASE_METHOD(Scenario, "a queue reclaims its quota from a sibling that has filled their parent's limit") {
  configure(document("Queue", "lab", "quota: {nvidia.com/gpu: 4}, limit: {nvidia.com/gpu: 4}") +
            document("Queue", "owner", "parent: lab, quota: {nvidia.com/gpu: 2}") +
            document("Queue", "borrower", "parent: lab, quota: {nvidia.com/gpu: 2}"));
  api.create(node({.name = "n", .gpus = 8}));
  api.create_all(pods(5, {.name = "borrower", .gpus = 1, .queue = "borrower"}));
  start();
  expect({{.pods = "borrower",
           .bound = 4,
           .waiting = 1,
           .reason = "WaitingForQueue",
           .says = {"lab", "limit"}}});
  api.create_all(gang(2, {.name = "owner", .gpus = 1, .queue = "owner"}));
  expect({{.pods = "owner", .bound = 2}, {.pods = "borrower", .bound = 2, .waiting = 1}});
}

TEST_CASE_METHOD(Scenario, "a gang that holds room has an expected start, and only a short job backfills") {
  configure(document("SchedulerConfig", "muster", "reserveAfter: 0s"));
  api.create(node({.name = "n", .gpus = 8}));
  api.create(pod({.name = "running", .gpus = 4, .annotations = {{kMaxRuntimeKey, "1h"}}}));
  start();
  expect({{.pods = "running", .bound = 1}});
  api.create_all(gang(2, {.name = "big", .gpus = 4}));
  expect({{.pods = "big", .waiting = 2, .says = {"[Ee]xpected"}}});
  api.create(pod({.name = "long", .gpus = 1, .annotations = {{kMaxRuntimeKey, "5h"}}}));
  api.create(pod({.name = "short", .gpus = 1, .annotations = {{kMaxRuntimeKey, "10m"}}}));
  expect({{.pods = "short", .bound = 1}, {.pods = "long", .waiting = 1, .says = {"reserved"}}});
  api.remove_now(pod_path("running"));
  api.remove_now(pod_path("short"));
  expect({{.pods = "big", .bound = 2}, {.pods = "long", .waiting = 1}});
}

TEST_CASE_METHOD(Scenario, "a gang takes the tightest rack that fits, and waits rather than span two") {
  for (const auto& [rack, size] : std::map<std::string, int>{{"a", 1}, {"b", 3}, {"c", 2}}) {
    api.create_all(nodes(size, {.name = rack, .gpus = 8, .labels = {{"rack", rack}}}));
  }
  const std::map<std::string, std::string> one_rack = {{"muster.scheduler/require-topology", "rack"}};
  api.create_all(gang(2, {.name = "pair", .gpus = 8, .annotations = one_rack}));
  start();
  expect({{.pods = "pair", .bound = 2, .on = "c"}});
  api.create_all(gang(4, {.name = "wide", .gpus = 8, .annotations = one_rack}));
  expect({{.pods = "wide", .waiting = 4, .reason = "Unschedulable", .says = {"rack"}}});
}

TEST_CASE_METHOD(RunningGang, "a gang on a full cluster is repaired after a node is drained") {
  api.patch(node_path("n-0"), parse_json(R"({"spec": {"unschedulable": true}})"));
  // The replacement comes by another watch, and must not overtake the cordon.
  api.create(pod({.name = "probe", .cpu = "1M"}));
  expect({{.pods = "probe", .waiting = 1, .says = {"were unschedulable"}}});
  api.send_all(
      {{.method = "POST",
        .path = pod_path("train-0") + "/eviction",
        .body = R"({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "train-0"}})"}});
  replace_lost_member();
}

TEST_CASE_METHOD(RunningGang, "a gang on a full cluster is repaired after a node is lost") {
  api.remove_now(node_path("n-0"));
  // Pods and nodes come by different watches, and a real pod outlasts its node by many seconds.
  api.create(pod({.name = "probe", .cpu = "1M"}));
  expect({{.pods = "probe", .waiting = 1, .says = {"0/4 nodes"}}});
  api.remove_now(pod_path("train-0"));
  replace_lost_member();
}

}  // namespace muster::launcher
