// Preemption on a real API server, through the Eviction API and by deletion.

#include <algorithm>
#include <format>

#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

constexpr const char* kLinger = "test.muster.scheduler/linger";
constexpr const char* kUrgent = R"({"spec": {"priorityClassName": "preemption-urgent"}})";

struct Preempting : Scenario {
  Preempting() { add_priority_class("preemption-urgent", 1000); }

  bool terminating(std::string_view name) {
    return !api.get(pod_path(name))["metadata"]["deletionTimestamp"].is_null();
  }

  std::string disruption_of(std::string_view name) {
    const Json object = api.get(pod_path(name));
    for (const Json& condition : object["status"]["conditions"].items()) {
      if (condition["type"].as_string() == "DisruptionTarget") return condition["reason"].as_string();
    }
    return "";
  }

  bool has_event(std::string_view kind, std::string_view name, std::string_view text) {
    return std::ranges::any_of(
        api.list("/apis/events.k8s.io/v1/namespaces/default/events"), [&](const Json& event) {
          return event["reason"].as_string() == "Preempted" &&
                 event["regarding"]["kind"].as_string() == kind &&
                 event["regarding"]["name"].as_string() == name && event["note"].as_string().contains(text);
        });
  }
};

void preempt_across_a_restart(Preempting& test, const char* user, std::string_view disruption) {
  const std::string owned = R"({"metadata": {"ownerReferences": [
      {"apiVersion": "batch/v1", "kind": "Job", "name": "nightly", "uid": "job-uid", "controller": true}]}})";
  test.api.create_all(nodes(2, {.name = "n", .gpus = 4}));
  for (const char* index : {"0", "1"}) {
    test.api.create(pod({.name = std::format("victim-{}", index),
                         .gpus = 4,
                         .gang = "victim",
                         .min_members = 2,
                         .node = std::format("n-{}", index),
                         .annotations = {{kLinger, "1h"}},
                         .extra = owned}));
  }
  const std::string gang_name = std::format("urgent-{}", disruption.size());
  test.api.create_all(gang(2, {.name = "urgent", .gpus = 4, .gang = gang_name, .extra = kUrgent}));
  test.start({.user = user});
  test.await("both evictions", [&] { return test.terminating("victim-0") && test.terminating("victim-1"); });
  CHECK(test.disruption_of("victim-0") == disruption);
  CHECK(test.api.get(pod_path("urgent-0"))["status"]["nominatedNodeName"].as_string().starts_with("n-"));
  test.await("Events on the victim and its owner", [&] {
    return test.has_event("Pod", "victim-1", "for gang default/" + gang_name) &&
           test.has_event("Job", "nightly", gang_name);
  });

  test.kill_all();
  test.api.remove_now(pod_path("victim-0"));
  test.api.create(pod({.name = "thief", .gpus = 4}));
  test.start({.user = user});
  test.expect({{.pods = "urgent", .waiting = 2}, {.pods = "thief", .waiting = 1, .says = {"reserved"}}});
  test.api.remove_now(pod_path("victim-1"));
  test.expect({{.pods = "urgent", .bound = 2}, {.pods = "thief", .waiting = 1}});
}

}  // namespace

TEST_CASE_METHOD(Preempting, "a gang evicts through the Eviction API, and holds the room across a restart") {
  preempt_across_a_restart(*this, kAdmin, "EvictionByEvictionAPI");
}

TEST_CASE_METHOD(Preempting, "with kube-scheduler's role a gang preempts by deletion") {
  preempt_across_a_restart(*this, "system:kube-scheduler", "PreemptionByScheduler");
}

TEST_CASE_METHOD(Preempting,
                 "a spent budget protects a pod from deletion too, until it allows a disruption") {
  const std::string budget =
      api.path_of(api.create(parse_json(R"({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
      "metadata": {"name": "db"}, "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}})")));
  api.create(node({.name = "n", .gpus = 2}));
  api.create_all(pods(2, {.name = "db", .gpus = 1, .node = "n", .labels = {{"app", "db"}}}));
  api.create_all(pods(2, {.name = "urgent", .gpus = 1, .extra = kUrgent}));
  start({.user = "system:kube-scheduler"});
  expect({{.pods = "db", .bound = 2}, {.pods = "urgent", .waiting = 2, .reason = "Unschedulable"}});
  api.patch(budget + "/status", parse_json(R"({"status": {"observedGeneration": 1, "disruptionsAllowed": 1,
      "currentHealthy": 2, "desiredHealthy": 1, "expectedPods": 2}})"));
  expect({{.pods = "db", .bound = 1}, {.pods = "urgent", .bound = 1, .waiting = 1}});
  api.remove(budget);
}

TEST_CASE_METHOD(Preempting,
                 "/metrics has kube-scheduler's stable series, for callers that the API server allows") {
  api.create(node({.name = "n", .gpus = 1}));
  api.create(pod({.name = "low", .gpus = 1, .node = "n"}));
  api.create(pod({.name = "urgent", .gpus = 1, .extra = kUrgent}));
  const Scheduler& scheduler = start({.user = "system:kube-scheduler"});
  expect({{.pods = "urgent", .bound = 1}});

  CHECK(scheduler.get("/metrics", "").status == 403);
  CHECK(scheduler.get("/metrics", "no-such-token").status == 401);
  CHECK(scheduler.get("/healthz", "no-such-token").status == 200);
  std::string metrics;
  await("the sentinel to stop counting as pending", [&] {
    metrics = scheduler.get("/metrics").body;
    return metrics.contains(R"(scheduler_pending_pods{queue="unschedulable"} 0)");
  });
  INFO(metrics);
  for (
      const char* series : {
          R"(scheduler_schedule_attempts_total{profile="muster",result="scheduled"})",
          R"(scheduler_scheduling_attempt_duration_seconds_bucket{profile="muster",result="scheduled",le="0.001"})",
          R"(scheduler_framework_extension_point_duration_seconds_count{extension_point="PostFilter",profile="muster",status="Success"})",
          R"(scheduler_queue_incoming_pods_total{event="ScheduleAttemptFailure",queue="unschedulable"})",
          "scheduler_preemption_attempts_total ",
          "scheduler_preemption_victims_sum 1",
          "scheduler_pod_scheduling_attempts_count ",
          R"(muster_evictions_total{result="evicted"} 1)",
      }) {
    INFO(series);
    CHECK(metrics.contains(series));
  }
}

}  // namespace muster::launcher
