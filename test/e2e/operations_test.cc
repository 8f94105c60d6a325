// Running the daemon: its config, its endpoints, replicas, shutdown and an API server that misbehaves.

#include <algorithm>
#include <csignal>
#include <format>
#include <map>

#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

namespace fs = std::filesystem;
using Catch::Matchers::ContainsSubstring;

std::string queue_limited_to(int gpus) {
  return document("Queue", "lab", std::format("limit: {{nvidia.com/gpu: {}}}", gpus));
}

// Its mistake is on line 5.
std::string misspelled_queue() { return document("Queue", "lab", "limit: {nvidia.com/gpu: 8}, wieght: 2"); }

bool has_sample(const Scheduler& muster, std::string_view line) {
  return muster.get("/metrics").body.contains(std::format("\n{}\n", line));
}

std::string lease_holder(Client& api) {
  const Json lease = api.get("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/muster");
  return lease["spec"]["holderIdentity"].as_string();
}

TEST_CASE_METHOD(Scenario, "the config reloads, and a bad file leaves the last good one in force") {
  api.create(node({.name = "box", .gpus = 8}));
  api.create_all(pods(4, {.name = "job", .gpus = 1, .queue = "lab"}));
  configure(queue_limited_to(1));
  Scheduler& muster = start();
  expect({{.pods = "job", .bound = 1, .waiting = 3, .says = {"limit"}}});

  configure(queue_limited_to(2));
  expect({{.pods = "job", .bound = 2, .waiting = 2}});

  configure(misspelled_queue());
  await("the error in the log", [&] { return muster.process().log().contains("wieght"); });
  await("the error in the metrics", [&] { return has_sample(muster, "muster_config_valid 0"); });
  api.create(pod({.name = "job-late", .gpus = 1, .queue = "lab"}));
  expect({{.pods = "job", .bound = 2, .waiting = 3, .says = {"limit"}}});

  configure(queue_limited_to(5));
  expect({{.pods = "job", .bound = 5}});
}

TEST_CASE_METHOD(Scenario, "the config reloads when a ConfigMap volume swaps its link") {
  const fs::path& volume = folder.path();
  const auto publish = [&](int gpus) {
    const std::string version = std::format("..version-{}", gpus);
    folder.write(fs::path(version) / "config.yaml", queue_limited_to(gpus));
    fs::create_directory_symlink(version, volume / "..data_tmp");
    fs::rename(volume / "..data_tmp", volume / "..data");
    fs::remove_all(volume / std::format("..version-{}", gpus - 1));
  };
  publish(1);
  fs::create_symlink("..data/config.yaml", volume / "config.yaml");
  api.create(node({.name = "box", .gpus = 8}));
  api.create_all(pods(4, {.name = "job", .gpus = 1, .queue = "lab"}));
  start({.config = volume / "config.yaml"});
  for (int gpus = 1; gpus <= 3; ++gpus) {
    if (gpus > 1) publish(gpus);
    expect({{.pods = "job", .bound = gpus, .waiting = 4 - gpus}});
  }
}

TEST_CASE_METHOD(Scenario, "a mistake at start is fatal, and the message points to it") {
  const struct {
    const char* name;
    SchedulerOptions options;
    std::vector<std::string> says;
  } rows[] = {
      {"misspelled field",
       {.config = folder.write("typo.yaml", misspelled_queue())},
       {"typo.yaml:5", "wieght", "weight"}},
      {"no such file", {.config = folder.path() / "absent.yaml"}, {"absent.yaml"}},
      {"unknown flag", {.flags = {"--gangs=yes"}}, {"--gangs"}},
  };
  for (auto row : rows) {
    INFO(row.name);
    row.options.wait_until_ready = false;
    Process& process = start(row.options).process();
    const int code = process.wait();
    CHECK((code > 0 && code < 128));
    for (const std::string& text : row.says) CHECK_THAT(process.log(), ContainsSubstring(text));
  }
}

TEST_CASE_METHOD(Scenario, "probes answer and metrics follow the work") {
  api.create(node({.name = "box", .gpus = 2}));
  api.create_all(gang(2, {.name = "fits", .gpus = 1}));
  api.create_all(gang(3, {.name = "waits", .gpus = 1}));
  Scheduler& muster = start();
  expect({{.pods = "fits", .bound = 2}, {.pods = "waits", .waiting = 3, .reason = "Unschedulable"}});

  for (const char* path : {"/healthz", "/livez", "/readyz", "/readyz?verbose"}) {
    INFO(path);
    CHECK(muster.get(path).status == 200);
  }
  CHECK(muster.get("/elsewhere", cluster.token()).status == 404);
  for (const char* sample : {R"(muster_placements_total{result="bound"} 2)",
                             R"(scheduler_pending_pods{queue="unschedulable"} 3)"}) {
    await(sample, [&] { return has_sample(muster, sample); });
  }
  CHECK_THAT(muster.process().log(), !ContainsSubstring(cluster.token()));
}

TEST_CASE_METHOD(Scenario, "without permission to read pods, muster lives but is not ready") {
  Scheduler& muster = start({.user = kNobody, .wait_until_ready = false});
  await("the refusal in the log", [&] { return muster.process().log().contains("forbidden"); });
  await("/livez to pass", [&] { return muster.get("/livez").ok(); });
  CHECK(muster.get("/readyz").status >= 500);
}

TEST_CASE_METHOD(Scenario, "Events tell why a pod waits and where it went") {
  const Json created = api.create(pod({.name = "watched", .gpus = 1}));
  const auto has_event = [&](const char* type, const char* reason, const char* note) {
    return std::ranges::any_of(
        api.list("/apis/events.k8s.io/v1/namespaces/default/events"), [&](const Json& event) {
          return event["regarding"]["uid"] == created["metadata"]["uid"] &&
                 event["type"].as_string() == type && event["reason"].as_string() == reason &&
                 event["note"].as_string().contains(note);
        });
  };
  api.create(node({.name = "plain"}));
  start({.user = kKubeScheduler});
  await("FailedScheduling",
        [&] { return has_event("Warning", "FailedScheduling", "Insufficient nvidia.com/gpu"); });
  api.create(node({.name = "accelerated", .gpus = 1}));
  await("Scheduled", [&] { return has_event("Normal", "Scheduled", "accelerated"); });
}

TEST_CASE_METHOD(Scenario, "a standby is ready but idle, and takes over when the leader ends") {
  int signal = 0;
  Command timing = {"--leader-elect-retry-period=500ms", "--leader-elect-renew-deadline=7s"};
  SECTION("killed, so that the Lease must expire") {
    signal = SIGKILL;
    timing.emplace_back("--leader-elect-lease-duration=8s");
  }
  SECTION("terminated, so that it gives up the Lease") {
    signal = SIGTERM;
    timing.emplace_back("--leader-elect-lease-duration=1h");
  }
  api.create(node({.name = "box", .gpus = 2}));
  api.create_all(gang(2, {.name = "job", .gpus = 1, .queue = "lab"}));
  const Expectation held_back{.pods = "job", .waiting = 2, .reason = "WaitingForQueue"};
  Scheduler& leader = start(
      {.config = folder.write("strict.yaml", queue_limited_to(1)), .flags = timing, .leader_elect = true});
  expect({held_back});
  const std::string first_holder = lease_holder(api);

  // Only the standby's config admits the gang, which shows who is scheduling.
  Scheduler& standby =
      start({.config = folder.write("lax.yaml", queue_limited_to(2)), .flags = timing, .leader_elect = true});
  expect({held_back});
  CHECK(standby.get("/readyz").status == 200);
  CHECK(lease_holder(api) == first_holder);

  leader.process().signal(signal);
  expect({{.pods = "job", .bound = 2}});
  CHECK(lease_holder(api) != first_holder);
  CHECK(leader.process().wait() == (signal == SIGTERM ? 0 : 128 + SIGKILL));
}

TEST_CASE_METHOD(Scenario, "SIGTERM amid binds leaves no gang half-bound") {
  constexpr int kGangs = 6;
  constexpr int kMembers = 75;
  api.create_all(nodes(kGangs, {.name = "box", .gpus = kMembers}));
  for (int index = 0; index < kGangs; ++index) {
    api.create_all(gang(kMembers, {.name = std::format("run{}", index), .gpus = 1}));
  }
  Process& muster = start({.wait_until_ready = false}).process();
  await("a first bind",
        [&] { return !api.list("/api/v1/pods?limit=1&fieldSelector=spec.nodeName!%3D").empty(); });
  muster.signal(SIGTERM);
  CHECK(muster.wait() == 0);

  std::map<std::string, int> bound;
  for (const PodState& member : find_pods(api).all) bound[member.gang] += !member.node.empty();
  for (const auto& [name, count] : bound) {
    CAPTURE(name, count);
    CHECK((count == 0 || count == kMembers));
  }
  start();
  expect({{.pods = "run", .bound = kGangs * kMembers}});
}

TEST_CASE_METHOD(Scenario, "a pod whose binding is refused gives its room to the next") {
  api.create(
      parse_json(R"({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicy",
      "metadata": {"name": "ban"},
      "spec": {"validations": [{"expression": "object.metadata.name != 'banned'"}],
               "matchConstraints": {"resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"],
                   "operations": ["CREATE"], "resources": ["pods/binding"]}]}}})"));
  api.create(parse_json(R"({"apiVersion": "admissionregistration.k8s.io/v1",
      "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "ban"},
      "spec": {"policyName": "ban", "validationActions": ["Deny"]}})"));
  api.create(node({.name = "box", .gpus = 1}));
  api.create(pod({.name = "banned", .gpus = 1}));
  await("the policy to apply", [&] {
    const auto response =
        api.send({.method = "POST",
                  .path = pod_path("banned") + "/binding?dryRun=All",
                  .body = R"({"metadata": {"name": "banned"}, "target": {"name": "box"}})"});
    return response.ok() && response->body.contains("ValidatingAdmissionPolicy");
  });
  Scheduler& muster = start();
  await("the refusal in the log",
        [&] { return muster.process().log().contains("ValidatingAdmissionPolicy"); });
  api.create(pod({.name = "welcome", .gpus = 1}));
  expect({{.pods = "welcome", .bound = 1}, {.pods = "banned", .waiting = 1}});
}

TEST_CASE_METHOD(Scenario, "scheduling goes on after the API server restarts") {
  api.create(node({.name = "box", .gpus = 1}));
  api.create_all(gang(2, {.name = "job", .gpus = 1}));
  Scheduler& muster = start();
  expect({{.pods = "job", .waiting = 2, .reason = "Unschedulable"}});

  cluster.stop_apiserver();
  CHECK(muster.get("/livez").status == 200);
  cluster.start_apiserver();
  api.create(node({.name = "delivered", .gpus = 1}));
  expect({{.pods = "job", .bound = 2}});
}

TEST_CASE_METHOD(Scenario, "a pod replaced by a namesake while muster was not watching is a new pod") {
  api.create(node({.name = "small", .gpus = 1}));
  api.create(pod({.name = "stateful", .gpus = 1}));
  Process& muster = start().process();
  expect({{.pods = "stateful", .bound = 1, .on = "small"}});

  // The first restart ends muster's watches, and the second makes the server forget what came between.
  muster.signal(SIGSTOP);
  cluster.restart_apiserver();
  api.remove_now(pod_path("stateful"));
  api.create(node({.name = "large", .gpus = 2}));
  api.create(pod({.name = "stateful", .gpus = 2}));
  api.create(pod({.name = "successor",
                  .gpus = 1,
                  .extra = R"({"spec": {"nodeSelector": {"kubernetes.io/hostname": "small"}}})"}));
  cluster.restart_apiserver();
  muster.signal(SIGCONT);
  expect({{.pods = "stateful", .bound = 1, .on = "large"}, {.pods = "successor", .bound = 1, .on = "small"}});
}

}  // namespace
}  // namespace muster::launcher
