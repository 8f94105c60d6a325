// Gangs start whole or not at all, and queues decide whose turn it is.

#include <format>

#include <absl/time/clock.h>

#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

// No garbage collector runs, so the owner need not exist.
std::string owned_by(std::string_view owner) {
  return std::format(R"({{"metadata": {{"ownerReferences": [{{"apiVersion": "example.com/v1", "kind": "Study",
      "name": "{0}", "uid": "uid-of-{0}", "controller": true, "blockOwnerDeletion": true}}]}}}})",
                     owner);
}

TEST_CASE_METHOD(Scenario, "a gang that does not fit holds no room, and starts whole once it does") {
  api.create_all(nodes(3, {.name = "box", .gpus = 2}));
  api.create_all(gang(4, {.name = "llm", .gpus = 2}));
  start();
  expect({{.pods = "llm",
           .waiting = 4,
           .says = {"gang llm: 3 of 4 members fit", "Insufficient nvidia.com/gpu"}}});

  api.create(pod({.name = "passer-by", .gpus = 2}));
  expect({{.pods = "passer-by", .bound = 1}, {.pods = "llm", .waiting = 4}});

  api.create_all(nodes(2, {.name = "delivered", .gpus = 2}));
  expect({{.pods = "llm", .bound = 4, .node_count = 4}});
}

TEST_CASE_METHOD(Scenario, "two gangs whose members arrive in turns do not deadlock") {
  api.create_all(nodes(4, {.name = "box", .gpus = 1}));
  start();
  const std::vector<Json> east = gang(4, {.name = "team-east", .gpus = 1});
  const std::vector<Json> west = gang(4, {.name = "team-west", .gpus = 1});
  for (int member = 0; member < 4; ++member) api.create_all({east[member], west[member]});
  expect({{.pods = "team", .bound = 4, .waiting = 4, .reason = "Unschedulable"}});

  const PodStates east_now = find_pods(api, "team-east");
  REQUIRE((east_now.bound() == 0 || east_now.waiting() == 0));
  for (const Json& member : east_now.bound() > 0 ? east : west) api.remove(api.path_of(member));
  expect({{.pods = "team", .bound = 4, .node_count = 4}});
}

TEST_CASE_METHOD(Scenario, "a gang starts when its last member is created") {
  api.create(node({.name = "box", .gpus = 8}));
  start();
  api.create_all(gang(2, {.name = "mpi", .gpus = 1, .min_members = 3}));
  expect({{.pods = "mpi", .waiting = 2, .reason = "WaitingForMembers"}});
  api.create(pod({.name = "mpi-driver", .cpu = "1", .gang = "mpi", .min_members = 3}));
  expect({{.pods = "mpi", .bound = 3}});
}

TEST_CASE_METHOD(Scenario, "members above the minimum are bound as room allows") {
  api.create(node({.name = "box", .gpus = 3}));
  api.create_all(gang(6, {.name = "elastic", .gpus = 1, .min_members = 2}));
  start();
  expect({{.pods = "elastic", .bound = 3, .waiting = 3, .says = {"Insufficient nvidia.com/gpu"}}});
  api.create(node({.name = "delivered", .gpus = 1}));
  expect({{.pods = "elastic", .bound = 4, .waiting = 2}});
}

TEST_CASE_METHOD(Scenario, "a half-bound gang is finished before an older pod starts") {
  api.create_all(nodes(2, {.name = "box", .gpus = 8}));
  const Json elder = api.create(pod({.name = "elder", .gpus = 8}));
  await("the next second, since creation times have no fractions",
        [&] { return kube::format_time(absl::Now()) != elder["metadata"]["creationTimestamp"].as_string(); });
  api.create(pod({.name = "pair-placed", .gpus = 8, .gang = "pair", .min_members = 2, .node = "box-1"}));
  api.create(pod({.name = "pair-stranded", .gpus = 8, .gang = "pair", .min_members = 2}));
  start();
  expect({{.pods = "pair", .bound = 2}, {.pods = "elder", .waiting = 1, .reason = "Unschedulable"}});
}

TEST_CASE_METHOD(Scenario,
                 "succeeded members count toward the minimum and hold no room, also after a restart") {
  api.create(node({.name = "box", .gpus = 2}));
  api.create_all(gang(2, {.name = "shard", .gpus = 1}));
  start();
  expect({{.pods = "shard", .bound = 2}});

  set_phase("shard-0", "Succeeded");
  set_phase("shard-1", "Failed");
  api.create(pod({.name = "retry-once", .gpus = 2, .gang = "shard", .min_members = 2}));
  expect({{.pods = "retry", .bound = 1}});

  kill_all();
  set_phase("retry-once", "Failed");
  api.create(pod({.name = "retry-twice", .gpus = 2, .gang = "shard", .min_members = 2}));
  start();
  expect({{.pods = "retry", .bound = 2}});
}

TEST_CASE_METHOD(Scenario, "an earlier run under the same gang name does not count") {
  api.create(node({.name = "box", .gpus = 1}));
  api.create_all(
      gang(2, {.name = "old", .gpus = 1, .gang = "weekly", .node = "box", .extra = owned_by("june")}));
  set_phase("old-0", "Succeeded");
  set_phase("old-1", "Succeeded");
  api.create_all(gang(2, {.name = "new", .gpus = 1, .gang = "weekly", .extra = owned_by("july")}));
  start();
  expect({{.pods = "new", .waiting = 2, .says = {"1 of 2 members fit"}}});
  api.create(node({.name = "delivered", .gpus = 1}));
  expect({{.pods = "new", .bound = 2}});
}

TEST_CASE_METHOD(Scenario, "kube-scheduler's permissions are enough for a gang of an unknown owner") {
  api.create(node({.name = "box", .gpus = 2}));
  api.create_all(gang(3, {.name = "trial", .gpus = 1, .extra = owned_by("survey")}));
  start({.user = kKubeScheduler});
  expect({{.pods = "trial", .waiting = 3, .says = {"gang trial"}}});
  api.create(node({.name = "delivered", .gpus = 2}));
  expect({{.pods = "trial", .bound = 3}});
}

TEST_CASE_METHOD(Scenario, "only pods that more nodes would help are Unschedulable") {
  configure(document("Queue", "interns", "limit: {nvidia.com/gpu: 2}"));
  api.create(node({.name = "box", .gpus = 8}));
  api.create_all(gang(3, {.name = "large", .gpus = 4}));
  api.create_all(gang(1, {.name = "incomplete", .gpus = 1, .min_members = 2}));
  api.create_all(gang(3, {.name = "greedy", .gpus = 1, .queue = "interns"}));
  api.create(pod({.name = "lost", .queue = "undeclared"}));
  api.create(
      pod({.name = "garbled", .gang = "garbled", .annotations = {{"muster.scheduler/min-members", "few"}}}));
  start();
  expect({{.pods = "large", .waiting = 3, .reason = "Unschedulable"},
          {.pods = "incomplete", .waiting = 1, .reason = "WaitingForMembers"},
          {.pods = "greedy", .waiting = 3, .reason = "WaitingForQueue", .says = {"interns", "limit"}},
          {.pods = "lost", .waiting = 1, .reason = "WaitingForQueue", .says = {"undeclared"}},
          {.pods = "garbled", .waiting = 1, .reason = "InvalidRequest", .says = {"min-members"}}});
}

TEST_CASE_METHOD(Scenario, "queues share scarce GPUs by weight, not by arrival") {
  configure(document("Queue", "minor", "weight: 1") + document("Queue", "major", "weight: 3"));
  api.create_all(nodes(2, {.name = "box", .gpus = 4}));
  api.create_all(pods(8, {.name = "first", .gpus = 1, .queue = "minor"}));
  api.create_all(pods(8, {.name = "second", .gpus = 1, .queue = "major"}));
  start();
  expect({{.pods = "first", .bound = 2, .waiting = 6}, {.pods = "second", .bound = 6, .waiting = 2}});
}

TEST_CASE_METHOD(Scenario, "a quota is served before weights count") {
  configure(document("Queue", "promised", "quota: {nvidia.com/gpu: 3}") +
            document("Queue", "eager", "weight: 100"));
  api.create(node({.name = "box", .gpus = 4}));
  api.create_all(pods(4, {.name = "eager", .gpus = 1, .queue = "eager"}));
  api.create_all(pods(3, {.name = "promised", .gpus = 1, .queue = "promised"}));
  start();
  expect({{.pods = "promised", .bound = 3}, {.pods = "eager", .bound = 1, .waiting = 3}});
}

TEST_CASE_METHOD(Scenario, "a gang waits at its queue's limit until an earlier one ends") {
  configure(document("Queue", "lab", "limit: {nvidia.com/gpu: 5}"));
  api.create(node({.name = "box", .gpus = 16}));
  start();
  api.create_all(gang(2, {.name = "morning", .gpus = 2, .queue = "lab"}));
  expect({{.pods = "morning", .bound = 2}});
  api.create_all(gang(2, {.name = "evening", .gpus = 1, .queue = "lab"}));
  expect({{.pods = "evening", .waiting = 2, .reason = "WaitingForQueue", .says = {"lab", "limit"}}});
  set_phase("morning-0", "Succeeded");
  set_phase("morning-1", "Succeeded");
  expect({{.pods = "evening", .bound = 2}});
}

}  // namespace
}  // namespace muster::launcher
