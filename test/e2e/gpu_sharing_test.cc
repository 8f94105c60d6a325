// Device numbers through a restart, KAI's running sharers, and consolidation, on the real API server.

#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

constexpr const char* kDevices = "muster.scheduler/gpu-devices";

PodSketch sharer_of(std::string name, const std::string& fraction) {
  return {.name = std::move(name), .annotations = {{"muster.scheduler/gpu-fraction", fraction}}};
}

TEST_CASE_METHOD(Scenario, "the ledger is rebuilt after a restart, with KAI's sharers in it", "[sharing]") {
  configure(document("SchedulerConfig", "muster", "plugins: {GpuSharing: {reservation: none}}"));
  api.create(node({.name = "n", .gpus = 2}));
  api.create_all(pods(2, {.name = "kai",
                          .node = "n",
                          .labels = {{"runai-gpu-group", "g"}},
                          .annotations = {{"gpu-fraction", "0.25"}},
                          .extra = R"({"spec": {"schedulerName": "kai-scheduler"}})"}));
  api.create(pod({.name = "whole", .gpus = 1, .node = "n"}));
  PodSketch forged = sharer_of("first", "0.3");
  forged.annotations[kDevices] = "7";
  api.create(pod(forged));
  start();
  expect({{.pods = "first", .bound = 1}});
  kill_all();

  api.create_all(pods(2, sharer_of("later", "0.2")));
  start();
  expect({{.pods = "later", .bound = 1, .waiting = 1, .says = {"Insufficient share of nvidia.com/gpu"}}});
  for (const PodState& state : find_pods(api).all) {
    if (state.node.empty() || (state.name != "first" && !state.name.starts_with("later"))) continue;
    const Json given = api.get(pod_path(state.name));
    CHECK(given["metadata"]["annotations"][kDevices].as_string() == "0");
  }
}

TEST_CASE_METHOD(Scenario, "a pod is moved for a gang, and its replacement gets the room", "[sharing]") {
  configure(document("SchedulerConfig", "muster", "consolidate: true"));
  const std::string owned =
      R"({"metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet",
                                "name": "web", "uid": "web", "controller": true}]}})";
  api.create_all(nodes(2, {.name = "n", .gpus = 8}));
  api.create(pod({.name = "bare", .gpus = 4, .node = "n-0"}));
  api.create(pod({.name = "web-old", .gpus = 4, .node = "n-1", .extra = owned}));
  api.create(pod({.name = "large", .gpus = 8}));
  start();
  expect({{.pods = "large", .bound = 1, .on = "n-1"}});
  CHECK(find_pods(api, "web-old").all.empty());

  api.create(pod({.name = "rival", .gpus = 4}));
  expect({{.pods = "rival", .waiting = 1}});
  api.create(pod({.name = "web-new", .gpus = 4, .extra = owned}));
  expect({{.pods = "web-new", .bound = 1, .on = "n-0"}, {.pods = "rival", .waiting = 1}});
}

}  // namespace
}  // namespace muster::launcher
