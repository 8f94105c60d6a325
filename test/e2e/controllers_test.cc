// The leader's side work on a real API server: Volcano's phases, others' bindings, and past use.

#include <csignal>
#include <format>

#include <absl/strings/str_split.h>
#include <absl/time/clock.h>

#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

constexpr const char* kVolcanoGroups = "/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups";
constexpr const char* kTrainingJobs = "/apis/example.com/v1/namespaces/default/trainingjobs";
constexpr const char* kSystemConfigMaps = "/api/v1/namespaces/kube-system/configmaps";

int times_logged(Scheduler& scheduler, std::string_view text) {
  const std::vector<std::string> parts = absl::StrSplit(scheduler.process().log(), text);
  return static_cast<int>(parts.size()) - 1;
}

struct WithVolcano : Scenario {
  explicit WithVolcano(bool status_subresource = false) {
    define_kind("scheduling.volcano.sh", "v1beta1", "PodGroup", status_subresource);
    define_kind("example.com", "v1", "TrainingJob", true);
    api.remove_now(kVolcanoGroups);
    api.remove_now(kTrainingJobs);
  }

  // With an owner whose pod template names `scheduler`, unless that is empty.
  void add_group(const std::string& name, const std::string& scheduler) {
    Json group = parse_json(R"({"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "PodGroup",
                                "spec": {"minMember": 2}})");
    group["metadata"]["name"] = name;
    if (!scheduler.empty()) {
      Json job = parse_json(R"({"apiVersion": "example.com/v1", "kind": "TrainingJob"})");
      job["metadata"]["name"] = name;
      Json task;
      task["template"]["spec"]["schedulerName"] = scheduler;
      job["spec"]["tasks"].push_back(task);
      group["metadata"]["ownerReferences"].push_back(Json::Object{{"apiVersion", "example.com/v1"},
                                                                  {"kind", "TrainingJob"},
                                                                  {"name", name},
                                                                  {"uid", api.create(job)["metadata"]["uid"]},
                                                                  {"controller", true}});
    }
    api.create(group);
  }

  void add_members(const std::string& group, int count, std::string_view scheduler) {
    api.create_all(
        pods(count, {.name = group,
                     .gpus = 1,
                     .annotations = {{"scheduling.k8s.io/group-name", group}},
                     .extra = std::format(R"({{"spec": {{"schedulerName": "{}"}}}})", scheduler)}));
  }

  std::string phase_of(std::string_view group) {
    return api.get(std::format("{}/{}", kVolcanoGroups, group))["status"]["phase"].as_string();
  }

  void await_phase(std::string_view group, std::string_view phase) {
    await(std::format("{} to be {}", group, phase), [&] { return phase_of(group) == phase; });
  }
};

struct WithVolcanoSubresource : WithVolcano {
  WithVolcanoSubresource() : WithVolcano(true) {}
};

}  // namespace

TEST_CASE_METHOD(WithVolcano,
                 "a Volcano PodGroup's phase follows its pods, and others' groups are left alone") {
  add_group("bare", "");
  add_group("foreign-owner", "volcano");
  add_group("foreign-pods", "muster");
  add_members("foreign-pods", 1, "volcano");
  start();
  add_group("job", "muster");
  await_phase("job", "Inqueue");  // With no node at all.

  api.create(node({.name = "n", .gpus = 2}));
  add_members("job", 2, "muster");
  await_phase("job", "Running");
  api.remove_now(pod_path("job-0"));
  await_phase("job", "Inqueue");
  add_members("job", 1, "muster");
  await_phase("job", "Running");
  set_phase("job-0", "Succeeded");
  set_phase("job-1", "Succeeded");
  await_phase("job", "Completed");

  for (const char* group : {"bare", "foreign-owner", "foreign-pods"}) CHECK(phase_of(group).empty());
  add_members("bare", 1, "muster");
  await_phase("bare", "Inqueue");
}

TEST_CASE_METHOD(WithVolcanoSubresource, "a reload that adds the name volcano takes on its PodGroups") {
  const auto serving = [](std::string_view profiles) {
    return std::format(
        "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nprofiles: [{}]",
        profiles);
  };
  configure(serving("{schedulerName: muster}"));
  add_group("bare", "");
  start();
  add_group("job", "muster");
  await_phase("job", "Inqueue");
  CHECK(phase_of("bare").empty());
  configure(serving("{schedulerName: muster}, {schedulerName: volcano}"));
  await_phase("bare", "Inqueue");
}

TEST_CASE_METHOD(WithVolcanoSubresource,
                 "side work that is forbidden is logged once, and begins when it is granted") {
  const std::string role = api.path_of(api.create(parse_json(R"({"apiVersion": "rbac.authorization.k8s.io/v1",
      "kind": "ClusterRole", "metadata": {"name": "side-work"},
      "rules": [{"apiGroups": ["scheduling.volcano.sh"], "resources": ["podgroups"], "verbs": ["list", "watch"]}]})")));
  const std::string binding =
      api.path_of(api.create(parse_json(R"({"apiVersion": "rbac.authorization.k8s.io/v1",
      "kind": "ClusterRoleBinding", "metadata": {"name": "side-work"}, "roleRef": {"kind": "ClusterRole", "name": "side-work"},
      "subjects": [{"kind": "User", "name": "system:kube-scheduler"}]})")));
  configure(document("SchedulerConfig", "volcano", "usageHalfLife: 1h"));
  add_group("one", "");
  add_group("two", "");
  api.create(node({.name = "n"}));
  api.create(pod({.name = "plain", .extra = R"({"spec": {"schedulerName": "volcano"}})"}));
  Scheduler& muster = start({.flags = {"--scheduler-name=volcano,muster"}, .user = kKubeScheduler});
  expect({{.pods = "plain", .bound = 1}});
  await("a warning", [&] { return times_logged(muster, "until it can patch podgroups") > 0; });

  api.patch(role, parse_json(R"({"rules": [{"apiGroups": ["scheduling.volcano.sh"],
      "resources": ["podgroups", "podgroups/status"], "verbs": ["list", "watch", "patch"]}]})"));
  await_phase("one", "Inqueue");
  await_phase("two", "Inqueue");
  CHECK(times_logged(muster, "until it can patch podgroups") == 1);
  CHECK(times_logged(muster, "can get ConfigMap kube-system/volcano-usage") == 1);
  api.remove(binding);
  api.remove(role);
}

TEST_CASE_METHOD(Scenario, "a waiting pod that someone else binds is counted, and no other pod is") {
  api.create(node({.name = "n", .gpus = 1}));
  api.create(pod({.name = "inherited", .gpus = 2}));
  Scheduler& muster = start();
  api.create(pod({.name = "own", .gpus = 1}));
  api.create(pod({.name = "pinned", .node = "n"}));
  api.create(pod({.name = "others", .extra = R"({"spec": {"schedulerName": "other"}})"}));
  expect({{.pods = "own", .bound = 1}});
  // A pod's age is in whole seconds, and these must be younger than the leader.
  const std::string started = kube::format_time(absl::Now());
  await("the next second", [&] { return kube::format_time(absl::Now()) != started; });
  api.create_all(pods(2, {.name = "taken", .gpus = 2}));
  api.create(pod({.name = "own-later"}));
  for (const char* name : {"inherited", "others", "taken-0", "taken-1"}) {
    Json binding = parse_json(R"({"target": {"kind": "Node", "name": "n"}})");
    binding["metadata"]["name"] = name;
    api.send_all({{.method = "POST", .path = pod_path(name) + "/binding", .body = binding.dump()}});
  }
  expect({{.pods = "taken", .bound = 2}, {.pods = "own", .bound = 2}});
  CHECK(muster.get("/metrics").body.contains("muster_foreign_bindings_total{profile=\"muster\"} 2\n"));
  CHECK(times_logged(muster, "but someone else bound it to n") == 1);
}

TEST_CASE_METHOD(Scenario, "past use survives a restart, and content that is malformed does not stop that") {
  const std::string path = std::format("{}/muster-usage", kSystemConfigMaps);
  std::ignore = api.send({.method = "DELETE", .path = path});
  const auto saved_gpus = [&] {
    const auto reply = api.send({.path = path});
    const Json object = parse_json(reply.value().body);
    const Json usage = Json::parse(object["data"]["usage.json"].as_string()).value_or(Json());
    return !usage["queues"]["early"][kGpu].is_null();
  };
  configure(document("SchedulerConfig", "muster", "usageHalfLife: 20s") + document("Queue", "early", "") +
            document("Queue", "late", ""));
  api.create(node({.name = "n", .gpus = 4}));
  api.create(pod({.name = "past", .gpus = 4, .queue = "early"}));
  Scheduler& first = start();
  await("the use to be saved", saved_gpus);
  first.process().signal(SIGTERM);
  CHECK(first.process().wait() == 0);

  // Without the past, `early` would win by its name and by its pod's age.
  api.remove_now(pod_path("past"));
  api.create(pod({.name = "early", .gpus = 4, .queue = "early"}));
  api.create(pod({.name = "late", .gpus = 4, .queue = "late"}));
  start();
  expect({{.pods = "late", .bound = 1}, {.pods = "early", .waiting = 1}});

  kill_all();
  api.remove_now(pod_path("late"));
  api.patch(path, parse_json(R"({"data": {"usage.json": "{\"version\": 1, \"queues\": []}"}})"));
  Scheduler& third = start();
  expect({{.pods = "early", .bound = 1}});
  CHECK(times_logged(third, "Ignoring the past use in ConfigMap kube-system/muster-usage") == 1);
  await("the content to be replaced", saved_gpus);
}

}  // namespace muster::launcher
