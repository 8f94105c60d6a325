// muster takes the place of kube-scheduler, KAI and Volcano in a cluster that they filled.

#include <algorithm>
#include <csignal>
#include <format>
#include <map>

#include <absl/strings/ascii.h>
#include <catch2/generators/catch_generators.hpp>

#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

constexpr const char* kKaiGroups = "scheduling.run.ai/v2alpha2";
constexpr const char* kKaiQueues = "scheduling.run.ai/v2";
constexpr const char* kVolcanoKinds = "scheduling.volcano.sh/v1beta1";
constexpr const char* kPluginGroups = "scheduling.x-k8s.io/v1alpha1";
constexpr const char* kKaiReservations = "kai-resource-reservation";

std::string scheduled_by(std::string_view scheduler) {
  return std::format(R"({{"spec": {{"schedulerName": "{}"}}}})", scheduler);
}

std::string kai_queue(int gpus, int weight) {
  return std::format(R"({{"resources": {{"gpu": {{"quota": {}, "limit": -1, "overQuotaWeight": {}}},
      "cpu": {{"quota": -1, "limit": -1}}, "memory": {{"quota": -1, "limit": -1}}}}}})",
                     gpus, weight);
}

// Every GPU but two is in use.
class Inherited : public Scenario {
 public:
  Inherited() {
    for (const char* api_version : {kKaiGroups, kVolcanoKinds, kPluginGroups})
      define(api_version, "PodGroup");
    for (const char* api_version : {kKaiQueues, kVolcanoKinds}) define(api_version, "Queue");
    std::ignore = api.send({.method = "POST",
                            .path = "/api/v1/namespaces",
                            .body = std::format(R"({{"metadata": {{"name": "{}"}}}})", kKaiReservations)});
    left_by_kube_scheduler();
    left_by_kai();
    left_by_volcano();
    await("every pod to run", [&] {
      return std::ranges::all_of(find_pods(api).all,
                                 [](const PodState& pod) { return pod.phase == "Running"; });
    });
  }
  Inherited(const Inherited&) = delete;
  ~Inherited() {
    kill_all();
    for (const std::string& path : paths_)
      api.send({.method = "DELETE", .path = path + "?gracePeriodSeconds=0"}).IgnoreError();
  }

  // Any write, an eviction too, changes an object's version.
  std::map<std::string, std::string> versions() {
    std::map<std::string, std::string> by_path;
    for (const std::string& path : paths_)
      by_path[path] = api.get(path)["metadata"]["resourceVersion"].as_string();
    return by_path;
  }

  static PodSketch of_kai(const std::string& group, const std::string& queue, int gpus) {
    return {.name = group,
            .gpus = gpus,
            .labels = {{"kai.scheduler/queue", queue}},
            .annotations = {{"pod-group-name", group}},
            .extra = scheduled_by("kai-scheduler")};
  }

  void declare(const char* api_version, const char* kind, const std::string& name, const std::string& spec,
               const std::string& status = R"({"conditions": []})") {
    keep(parse_json(std::format(
        R"({{"apiVersion": "{}", "kind": "{}", "metadata": {{"name": "{}"}}, "spec": {}, "status": {}}})",
        api_version, kind, name, spec, status)));
  }

 private:
  void define(const std::string& api_version, const std::string& kind) {
    const size_t slash = api_version.find('/');
    const std::string body = std::format(
        R"({{"metadata": {{"name": "{0}s.{1}", "annotations": {{"api-approved.kubernetes.io": "unapproved"}}}},
        "spec": {{"group": "{1}", "scope": "{2}", "names": {{"kind": "{3}", "plural": "{0}s"}},
          "versions": [{{"name": "{4}", "served": true, "storage": true, "subresources": {{"status": {{}}}},
            "schema": {{"openAPIV3Schema":
            {{"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}}}}]}}}})",
        absl::AsciiStrToLower(kind), api_version.substr(0, slash), kind == "Queue" ? "Cluster" : "Namespaced",
        kind, api_version.substr(slash + 1));
    const auto reply = api.send(
        {.method = "POST", .path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", .body = body});
    REQUIRE((reply.ok() && (reply->ok() || reply->status == 409)));
  }

  void keep(const Json& object) { paths_.push_back(api.path_of(api.create(object))); }

  void run(int count, PodSketch sketch, const std::string& node_name) {
    sketch.node = node_name;
    for (const Json& member : pods(count, sketch)) keep(member);
  }

  // Plain pods, and a coscheduling gang that has lost one of its three members.
  void left_by_kube_scheduler() {
    api.create(node({.name = "kube", .gpus = 6}));
    run(2, {.name = "plain", .gpus = 1, .extra = scheduled_by("default-scheduler")}, "kube");
    declare(kPluginGroups, "PodGroup", "cosched", R"({"minMember": 3})", R"({"phase": "Running"})");
    run(2,
        {.name = "cosched",
         .gpus = 1,
         .labels = {{"scheduling.x-k8s.io/pod-group", "cosched"}},
         .extra = scheduled_by("default-scheduler")},
        "kube");
  }

  // One gang far above its queue's quota, one below its minimum, and two sharers of a reserved GPU.
  void left_by_kai() {
    api.create(node({.name = "kai", .gpus = 8}));
    declare(kKaiQueues, "Queue", "borrower", kai_queue(1, 0));
    declare(kKaiQueues, "Queue", "lender", kai_queue(8, 1));
    declare(kKaiGroups, "PodGroup", "kai-above", R"({"minMember": 3, "queue": "borrower"})");
    run(3, of_kai("kai-above", "borrower", 2), "kai");
    declare(kKaiGroups, "PodGroup", "kai-short", R"({"minMember": 2, "queue": "lender"})");
    run(1, of_kai("kai-short", "lender", 1), "kai");

    declare(kKaiGroups, "PodGroup", "kai-sharer", R"({"minMember": 1, "queue": "lender"})");
    PodSketch sharer = of_kai("kai-sharer", "lender", 0);
    sharer.labels["runai-gpu-group"] = "g1";
    sharer.annotations.insert({{"gpu-fraction", "0.5"}, {"received-resource-type", "Fraction"}});
    run(2, sharer, "kai");
    Json reservation = pod({.name = "gpu-reservation-kai-g1",
                            .gpus = 1,
                            .node = "kai",
                            .labels = {{"app", kKaiReservations}, {"runai-gpu-group", "g1"}},
                            .annotations = {{"run.ai/reserve_for_gpu_index", "GPU-0a1b"}},
                            .extra = scheduled_by("default-scheduler")});
    reservation["metadata"]["namespace"] = kKaiReservations;
    keep(reservation);
  }

  // One gang above what its queue deserves, one below its minimum, and one above its queue's capability.
  void left_by_volcano() {
    api.create(node({.name = "volcano", .gpus = 8}));
    declare(kVolcanoKinds, "Queue", "batch", R"({"weight": 1, "deserved": {"nvidia.com/gpu": "2"}})",
            R"({"state": "Open"})");
    for (const auto& [name, minimum, phase] :
         {std::tuple("volcano-above", 2, "Running"), {"volcano-short", 4, "Inqueue"}}) {
      declare(kVolcanoKinds, "PodGroup", name,
              std::format(R"({{"minMember": {}, "queue": "batch"}})", minimum),
              std::format(R"({{"phase": "{}"}})", phase));
      run(2,
          {.name = name,
           .gpus = 2,
           .annotations = {{"scheduling.k8s.io/group-name", name}, {"volcano.sh/queue-name", "batch"}},
           .extra = scheduled_by("volcano")},
          "volcano");
    }

    // Any waiting gang could reclaim from this one, so a taint keeps them off its node.
    api.create(node({.name = "capped",
                     .gpus = 2,
                     .extra = R"({"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}})"}));
    declare(kVolcanoKinds, "Queue", "capped", R"({"weight": 1, "capability": {"nvidia.com/gpu": "1"}})",
            R"({"state": "Open"})");
    declare(kVolcanoKinds, "PodGroup", "capped", R"({"minMember": 2, "queue": "capped"})",
            R"({"phase": "Running"})");
    run(2,
        {.name = "capped",
         .gpus = 1,
         .annotations = {{"scheduling.k8s.io/group-name", "capped"}},
         .extra = scheduled_by("volcano")},
        "capped");
  }

  std::vector<std::string> paths_;
};

TEST_CASE_METHOD(Inherited,
                 "taking over other schedulers' running gangs evicts nothing and rewrites nothing") {
  const char* settings =
      GENERATE("", "evict: all, consolidate: true, plugins: {GpuSharing: {reservation: none}}");
  CAPTURE(settings);
  configure(document("SchedulerConfig", "muster", settings));
  // Its queue is above its quota and has no weight, so it has a claim only to what no other queue wants.
  declare(kKaiGroups, "PodGroup", "queued", R"({"minMember": 2, "queue": "borrower"})");
  api.create_all(pods(2, of_kai("queued", "borrower", 2)));
  const auto before = versions();

  Process& muster =
      start({.flags = {"--scheduler-name=muster,default-scheduler,kai-scheduler,volcano"}}).process();
  expect({{.pods = "queued", .waiting = 2, .says = {"kai/queued"}}});

  // The inherited pods count: only the two idle GPUs are given out, and a lost member's successor gets one.
  api.create(pod(of_kai("kai-short", "lender", 1)));
  expect({{.pods = "kai-short", .bound = 2}});
  api.create_all(
      pods(2, {.name = "new", .gpus = 1, .queue = "borrower", .extra = scheduled_by("default-scheduler")}));
  expect({{.pods = "new", .bound = 1, .waiting = 1, .on = "kube"}, {.pods = "queued", .waiting = 2}});

  muster.signal(SIGTERM);
  CHECK(muster.wait() == 0);
  CHECK(versions() == before);
}

}  // namespace
}  // namespace muster::launcher
