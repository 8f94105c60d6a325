// What the status page and `muster queues` are made from, and the queues as JSON and as a table.

#include <catch2/catch_test_macros.hpp>

#include "scheduler/server/queue_views.h"
#include "test/engine/world.h"

namespace muster::testing {
namespace {

// The lab's two teams have filled a node. A gang of one of them waits, as does a pod of a namespace's own
// queue.
struct Lab : World {
  Lab()
      : World({.queues = {queue("vision", "gpu=2,cpu=1500m").under("lab"), queue("lab", "gpu=8", "gpu=16"),
                          queue("speech", "gpu=6", "", 2).under("lab")}}) {
    add(node("n", "gpu=8"));
    add(pod("v", "gpu=2,cpu=500m,memory=1Gi").queue("vision").on("n"),
        pod("s", "gpu=3").queue("speech").on("n").times(2));
    add(pod("w", "gpu=4").queue("vision").gang("train", 2).times(2), pod("huge", "gpu=9").in("a\x1b[2J"));
    wait(absl::Minutes(1));
  }
};

TEST_CASE("the table of queues is a tree in which a parent includes its children") {
  CHECK(
      queues_table(queue_rows(Lab().engine.cluster())) ==
      R"(QUEUE     WEIGHT  RESOURCE        QUOTA  SHARE  USED  LIMIT  WAITING  RUNNING PODS  WAITING PODS  WAITING GANGS
a\x1b[2J  1       nvidia.com/gpu  -      0      0     -      9        0             1             1              not declared
lab       1       nvidia.com/gpu  8      8      8     16     8        3             2             1
  speech  2       nvidia.com/gpu  6      6      6     -      0        2             0             0
  vision  1       nvidia.com/gpu  2      2      2     -      8        1             2             1
                  cpu             1.5    0.5    0.5   -      0
)");
}

TEST_CASE("without GPUs the table of queues shows cpu and memory") {
  World world;
  CHECK(queues_table(queue_rows(world.engine.cluster())) == "No queue is declared, and no pod is in one.\n");
  world.add(node("n"), pod("p", "cpu=10,memory=1536Mi"));
  world.run();
  CHECK(queues_table(queue_rows(world.engine.cluster()))
            .ends_with("\n                 memory    -      1.5Gi  1.5Gi  -      0\n"));
}

TEST_CASE("the JSON of a queue counts in cores, bytes and devices") {
  const kube::Json queues = queues_json(queue_rows(Lab().engine.cluster()));
  CHECK(queues["queues"].items().at(3).dump() == kube::Json::parse(R"({
    "name": "vision", "parent": "lab", "depth": 2, "declared": true, "paused": false, "fault": null, "weight": 1,
    "quota": {"cpu": 1.5, "nvidia.com/gpu": 2}, "limit": {},
    "share": {"cpu": 0.5, "memory": 1073741824, "nvidia.com/gpu": 2},
    "used": {"cpu": 0.5, "memory": 1073741824, "nvidia.com/gpu": 2, "pods": 1},
    "waiting": {"nvidia.com/gpu": 8, "pods": 2},
    "runningPods": 1, "waitingPods": 2, "waitingGangs": 1})")
                                                     ->dump());
}

TEST_CASE("an overview has each node's GPUs by queue, and the waiting gangs oldest first") {
  const Lab lab;
  const Overview overview = overview_of(lab.engine.cluster(), lab.now);
  std::vector<std::string> lines;
  for (const auto& [queue, gpus] : overview.nodes.at(0).uses) lines.push_back(absl::StrCat(queue, " ", gpus));
  for (const WaitingGang& gang : overview.waiting) {
    lines.push_back(absl::StrCat(gang.name, " ", gang.waiting_pods, " pods ", gang.gpus, " GPUs ",
                                 absl::ToInt64Seconds(gang.age), "s"));
  }
  CHECK(lines == std::vector<std::string>{"speech 6", "vision 2", "train 2 pods 8 GPUs 60s",
                                          "huge 1 pods 9 GPUs 60s"});
  CHECK(overview.waiting.at(0).wait == lab.waits.at("w-0"));
}

TEST_CASE("an overview counts the GPUs of slices, and a shared claim once") {
  World world;
  const Name& driver = kGpuDrivers[0];
  SliceInfo slice{.name = Name("slice"), .driver = driver, .pool = Name("n")};
  slice.reach.node = Name("n");
  slice.devices.resize(2);
  ClaimInfo claim{.ref = {Name("default"), Name("claim"), Name("uid")}};
  claim.allocation =
      std::make_shared<Allocation>(Allocation{.devices = {{.id = {driver, Name("n"), Name("a")}}}});
  world.engine.apply(DeviceChange(Set<SliceInfo>{slice}));
  world.engine.apply(DeviceChange(Set<ClaimInfo>{claim}));
  world.add(node("n"),
            pod("p").on("n").with([](PodInfo& p) { p.claims = {{Name("gpu"), Name("claim")}}; }).times(2));
  const NodeRow row = overview_of(world.engine.cluster(), world.now).nodes.at(0);
  CHECK(row.gpus == 2);
  CHECK(row.uses.at(0).gpus == 1);
}

}  // namespace
}  // namespace muster::testing
