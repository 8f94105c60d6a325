// Shared GPUs from the binding to the container, with a stand-in for the device plugin, and pods for
// autoscalers.

#include <algorithm>
#include <csignal>
#include <format>
#include <set>

#include "test/launcher/device_plugin.h"
#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

const std::string kOwnNamespace = "/api/v1/namespaces/reserved-gpus";

struct Reserving : Scenario {
  Reserving() {
    std::ignore = api.send({.method = "POST", .path = "/api/v1/namespaces", .body = R"({"metadata": {
        "name": "reserved-gpus", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}})"});
    use("reservation: pod, image: example.com/muster:1");
  }
  ~Reserving() {
    kill_all();
    std::ignore = api.send({.method = "DELETE", .path = kOwnNamespace + "/pods?gracePeriodSeconds=0"});
  }

  void use(std::string_view settings) {
    configure(document("SchedulerConfig", "all",
                       std::format("plugins: {{GpuSharing: {{namespace: reserved-gpus, {}}}}}", settings)));
  }

  void share(const std::string& name, const std::string& fraction, PodSketch sketch = {}) {
    sketch.name = name;
    sketch.annotations["muster.scheduler/gpu-fraction"] = fraction;
    Json object = pod(sketch);
    Json container = std::as_const(object)["spec"]["containers"].items().front();
    container["env"] = parse_json(R"([{"name": "NVIDIA_VISIBLE_DEVICES",
        "valueFrom": {"fieldRef": {"fieldPath": "metadata.annotations['muster.scheduler/gpu-ids']"}}}])");
    object["spec"]["containers"] = Json::Array{container};
    api.create(object);
  }

  std::string gpu_of(const std::string& name) {
    std::string ids;
    await("a GPU for " + name, [&] { return !(ids = plugin.visible_devices(name)).empty(); });
    return ids;
  }

  Json::Array own_pods() { return api.list(kOwnNamespace + "/pods"); }
  void await_own_pods(size_t count) {
    await(std::format("{} of muster's own pods", count), [&] { return own_pods().size() == count; });
  }
  std::set<std::string> own_uids() {
    std::set<std::string> uids;
    for (const Json& object : own_pods()) uids.insert(object["metadata"]["uid"].as_string());
    return uids;
  }

  DevicePlugin plugin{cluster};
};

TEST_CASE_METHOD(Reserving,
                 "sharers of a device get one GPU of their own, through a crash, and give it back") {
  api.create(node({.name = "n", .gpus = 3}));
  api.create(pod({.name = "whole", .gpus = 1}));
  start();
  const std::string whole = gpu_of("whole");
  share("first", "0.4");
  share("second", "0.4");
  const std::string shared = gpu_of("first");
  CHECK(gpu_of("second") == shared);
  share("other", "0.9");
  CHECK(std::set{whole, shared, gpu_of("other")}.size() == 3);

  const Json reservation = own_pods().at(0);
  CHECK(reservation["spec"]["runtimeClassName"].is_null());
  CHECK_FALSE(reservation.dump().contains("runAsUser"));
  CHECK(reservation["spec"]["automountServiceAccountToken"] == false);
  const std::set<std::string> before = own_uids();
  CHECK(before.size() == 2);

  kill_all();
  share("third", "0.2");
  start();
  CHECK(gpu_of("third") == shared);
  CHECK(own_uids() == before);

  api.create(pod({.name = "late", .gpus = 1}));
  api.remove(pod_path("first"));
  set_phase("second", "Succeeded");
  expect({{.pods = "late", .waiting = 1}});
  CHECK(own_uids() == before);
  api.remove(pod_path("third"));
  CHECK(gpu_of("late") == shared);
  CHECK(plugin.rejected().empty());

  // The last sharer goes while muster is down, and it comes back with sharing off.
  kill_all();
  api.remove_now(pod_path("other"));
  configure(document("SchedulerConfig", "all", ""));
  start();
  await_own_pods(0);
}

TEST_CASE_METHOD(Reserving,
                 "a whole-GPU pod preempts sharers, and starts once their reservation pod has gone") {
  add_priority_class("above-sharers", 1000);
  api.create(node({.name = "n", .gpus = 1}));
  share("low-0", "0.5", {.gang = "low", .min_members = 2});
  share("low-1", "0.5", {.gang = "low", .min_members = 2});
  start();
  const std::string shared = gpu_of("low-0");
  CHECK(gpu_of("low-1") == shared);
  api.create(
      pod({.name = "urgent", .gpus = 1, .extra = R"({"spec": {"priorityClassName": "above-sharers"}})"}));
  CHECK(gpu_of("urgent") == shared);
  CHECK(find_pods(api, "low").all.empty());
  CHECK(own_pods().empty());
  CHECK(plugin.rejected().empty());
}

TEST_CASE_METHOD(Reserving,
                 "a sharer says why its GPU is not reserved, and never gets another than its fellows") {
  api.create(node({.name = "n", .gpus = 2}));
  const std::string low = DevicePlugin::id_of("n", 0);
  const std::string high = DevicePlugin::id_of("n", 1);
  plugin.set_healthy(low, false);
  plugin.set_healthy(high, false);
  share("first", "0.3");
  start();
  expect({{.pods = "first",
           .waiting = 1,
           .says = {"GPU 0 of node n is not reserved.*UnexpectedAdmissionError"}}});
  plugin.set_healthy(low, true);
  CHECK(gpu_of("first") == low);

  // The replacement of a lost reservation pod is given the other GPU.
  kill_all();
  plugin.set_healthy(high, true);
  api.remove_now(kOwnNamespace + "/pods");
  share("second", "0.3");
  start();
  expect({{.pods = "second", .waiting = 1, .says = {std::format("holds {}, but .* use {}", high, low)}}});
  plugin.set_healthy(high, false);
  CHECK(gpu_of("second") == low);
  await_own_pods(1);
}

TEST_CASE_METHOD(Reserving, "a dry run, and a muster that may not create pods, reserve nothing") {
  api.create(node({.name = "n", .gpus = 1}));
  use("reservation: pod, image: example.com/muster:1, standInPods: true");
  share("a", "0.5");
  Process& dry = start({.flags = {"--dry-run"}}).process();
  await("the decision", [&] { return dry.log().contains("would bind pod default/a"); });
  start({.user = kKubeScheduler});
  expect({{.pods = "a", .waiting = 1, .says = {"permission to create pods in namespace reserved-gpus"}}});
  CHECK(own_pods().empty());
}

TEST_CASE_METHOD(Reserving,
                 "stand-in pods ask for the GPUs that sharers wait for, and go when they are not needed") {
  use("reservation: none, standInPods: true");
  const std::string picky = R"({"spec": {"nodeSelector": {"model": "t4"},
      "tolerations": [{"key": "gpu", "operator": "Exists", "effect": "NoSchedule"}],
      "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
          {"matchExpressions": [{"key": "zone", "operator": "NotIn", "values": ["b"]}]}]}}}}})";
  for (const char* fraction : {"0.6", "0.5", "0.4", "0.3"})
    share(std::format("any-{}", fraction), fraction, {.cpu = "1", .memory = "1Gi"});
  share("picky", "0.1", {.extra = picky});
  share("incomplete", "0.9", {.gang = "incomplete", .min_members = 2});
  start();
  await("three marked stand-ins", [&] {
    return std::ranges::count(find_pods(api, "muster-stand-in").all, "Unschedulable", &PodState::reason) == 3;
  });
  const Json wanted = parse_json(picky)["spec"];
  for (const Json& stand_in : own_pods()) {
    const Json& spec = stand_in["spec"];
    const Json& requests = spec["containers"].items().at(0)["resources"]["requests"];
    CHECK(requests[kGpu].as_string() == "1");
    const bool for_picky = !spec["nodeSelector"].is_null();
    CHECK(requests["cpu"].as_string() == (for_picky ? "0" : "2"));
    CHECK((spec["affinity"] == wanted["affinity"]) == for_picky);
    CHECK(std::ranges::contains(spec["tolerations"].items(), wanted["tolerations"].items().at(0)) ==
          for_picky);
  }
  const std::set<std::string> before = own_uids();

  kill_all();
  start();
  api.create(node({.name = "n", .gpus = 4}));
  expect({{.pods = "any", .bound = 4}});
  await_own_pods(1);
  CHECK(before.contains(*own_uids().begin()));
  CHECK(find_pods(api, "muster-stand-in").bound() == 0);

  kill_all();
  use("reservation: none");
  start();
  await_own_pods(0);
}

TEST_CASE("a reservation pod's commands fail without a GPU, and hold until SIGTERM") {
  const ScratchFolder folder;
  const std::filesystem::path message = folder.write("message", "");
  Process report(
      {"/usr/bin/env", "NVIDIA_VISIBLE_DEVICES=all", muster_program(), "report-gpu", "--to", message},
      folder.path() / "report.log");
  CHECK(report.wait() == 1);
  CHECK(report.log().contains(R"(NVIDIA_VISIBLE_DEVICES is "all")"));
  CHECK(read_file(message).empty());

  Process hold({muster_program(), "hold-gpu"}, folder.path() / "hold.log");
  REQUIRE(eventually([&] { return hold.log().contains("Holding"); }));
  CHECK_FALSE(hold.exit_code());
  hold.signal(SIGTERM);
  CHECK(hold.wait() == 0);
}

}  // namespace
}  // namespace muster::launcher
