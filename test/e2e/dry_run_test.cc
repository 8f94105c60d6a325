// --dry-run beside another scheduler, which the test plays.

#include <csignal>
#include <format>
#include <map>

#include <absl/strings/str_split.h>

#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

// The version of every object of the kinds that muster ever writes to.
std::map<std::string, std::string> writable_objects(Client& api) {
  std::map<std::string, std::string> versions;
  for (const char* path :
       {"/api/v1/pods", "/api/v1/namespaces/default/events",
        "/api/v1/configmaps?fieldSelector=metadata.name=muster-usage",
        "/apis/coordination.k8s.io/v1/leases?labelSelector=!apiserver.kubernetes.io/identity",
        "/apis/scheduling.volcano.sh/v1beta1/podgroups"}) {
    for (const Json& object : api.list(path)) {
      const Json& metadata = object["metadata"];
      versions[path + (" " + metadata["name"].as_string())] = metadata["resourceVersion"].as_string();
    }
  }
  return versions;
}

TEST_CASE_METHOD(Scenario,
                 "a dry run says what it would do, writes nothing, and follows the real scheduler") {
  constexpr const char* kPressing = R"({"spec": {"priorityClassName": "dry-run-urgent"}})";
  add_priority_class("dry-run-urgent", 1000);
  define_kind("scheduling.volcano.sh", "v1beta1", "PodGroup", false);
  const Json group = api.create(parse_json(R"({"apiVersion": "scheduling.volcano.sh/v1beta1",
      "kind": "PodGroup", "metadata": {"name": "dry-run"}, "spec": {"minMember": 2}})"));
  api.create(node({.name = "full", .gpus = 8}));
  api.create_all(nodes(2, {.name = "free", .gpus = 2}));
  api.create(pod({.name = "victim", .gpus = 8, .node = "full"}));
  api.create(pod({.name = "urgent", .gpus = 8, .extra = kPressing}));
  api.create_all(gang(2, {.name = "train", .gpus = 1}));
  api.create(pod({.name = "huge", .gpus = 9}));
  await("the victim to run",
        [&] { return api.get(pod_path("victim"))["status"]["phase"].as_string() == "Running"; });
  const auto before = writable_objects(api);

  // As the administrator, so that any write would land.
  configure(document("SchedulerConfig", "muster", "usageHalfLife: 1s"));
  Scheduler& muster =
      start({.flags = {"--dry-run", "--scheduler-name=muster,volcano"}, .leader_elect = true});
  const auto times_said = [&](const std::string& text) {
    const std::vector<std::string> parts = absl::StrSplit(muster.process().log(), text);
    return parts.size() - 1;
  };
  const auto await_line = [&](const std::string& text, size_t times = 1) {
    await(text, [&] { return times_said(text) == times; });
  };
  await_line("would bind pod default/train-0 to free-0, in gang train");
  await_line("would bind pod default/train-1 to free-0, in gang train");
  await_line("would evict pod default/victim");
  await_line("would leave pod default/huge waiting (Unschedulable)");

  // A later cycle chooses no more victims, although the first has not left.
  api.create(pod({.name = "second", .gpus = 2}));
  await_line("would bind pod default/second to free-1");
  api.remove_now(pod_path("second"));
  CHECK(times_said("would evict") == 1);
  CHECK(writable_objects(api) == before);

  // The real scheduler chooses the other node, which frees the one that muster had in mind.
  for (const char* name : {"train-0", "train-1"}) {
    const Json binding = Json::Object{{"metadata", Json::Object{{"name", name}}},
                                      {"target", Json::Object{{"name", "free-1"}}}};
    api.send_all({{.method = "POST", .path = pod_path(name) + "/binding", .body = binding.dump()}});
  }
  api.create(pod({.name = "third", .gpus = 2}));
  await_line("would bind pod default/third to free-0");

  // Once nobody waits for its room, the victim counts as running, and can be chosen again.
  api.remove_now(pod_path("urgent"));
  api.create(pod({.name = "fourth", .cpu = "1"}));
  await_line("would bind pod default/fourth");
  api.create(pod({.name = "urgent-again", .gpus = 8, .extra = kPressing}));
  await_line("would evict pod default/victim", 2);

  const std::string metrics = muster.get("/metrics").body;
  for (const std::string& sample : std::vector<std::string>{
           R"(muster_dry_run_actions_total{action="bind"} 5)",
           R"(muster_dry_run_actions_total{action="evict"} 2)",
           R"(muster_placements_total{result="bound"} 0)", R"(muster_evictions_total{result="withdrawn"} 0)",
           R"(muster_foreign_bindings_total{profile="muster"} 0)",
           R"(scheduler_schedule_attempts_total{profile="muster",result="scheduled"} 0)",
           "scheduler_preemption_victims_count 0", R"(leader_election_master_status{name="muster"} 0)"}) {
    INFO(sample);
    CHECK(metrics.contains(std::format("\n{}\n", sample)));
  }
  CHECK_FALSE(metrics.contains("{action=\"wait\"} 0\n"));
  CHECK(times_said("someone else bound") == 0);

  for (const char* name : {"third", "fourth", "urgent-again", "train-0", "train-1"})
    api.remove_now(pod_path(name));
  const auto before_exit = writable_objects(api);
  muster.process().signal(SIGTERM);
  CHECK(muster.process().wait() == 0);
  CHECK(writable_objects(api) == before_exit);
  api.remove_now(api.path_of(group));
}

}  // namespace
}  // namespace muster::launcher
