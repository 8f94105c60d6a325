// `muster snapshot`, and `muster simulate` on what it saved, against the daemon.

#include <format>
#include <map>

#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

using Catch::Matchers::ContainsSubstring;

// Each secret has the word PLANTED.
constexpr const char* kSnapshotObjects = R"([
{"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "saved"},
 "spec": {"capacity": {"storage": "5Gi"}, "accessModes": ["ReadWriteOnce"],
  "claimRef": {"namespace": "default", "name": "saved"},
  "csi": {"driver": "disk.example.com", "volumeHandle": "disk-1", "volumeAttributes": {"key": "PLANTED"}},
  "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [
   {"key": "kubernetes.io/hostname", "operator": "In", "values": ["big-3"]}]}]}}}},
{"apiVersion": "v1", "kind": "PersistentVolumeClaim",
 "metadata": {"name": "saved", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
 "spec": {"volumeName": "saved", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}},
{"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "saved"},
 "provisioner": "disk.example.com", "parameters": {"password": "PLANTED"}},
{"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": "saved"},
 "spec": {"config": [{"opaque": {"driver": "gpu.example.com", "parameters": {"licence": "PLANTED"}}}]}},
{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "saved", "annotations": {"note": "PLANTED"}},
 "spec": {"template": {"spec": {"restartPolicy": "Never",
  "containers": [{"name": "main", "image": "app", "args": ["PLANTED"]}]}}}},
{"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "PodGroup", "metadata": {"name": "pair"},
 "spec": {"minMember": 2}},
{"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "PodGroup", "metadata": {"name": "trio"},
 "spec": {"minMember": 3}},
{"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "PodGroup", "metadata": {"name": "broken"},
 "spec": {"minMember": "PLANTED"}}
])";

constexpr const char* kPodWithSecrets = R"({
 "metadata": {"annotations": {"token": "PLANTED", "kubectl.kubernetes.io/last-applied-configuration": "PLANTED"},
  "labels": {"training.kubeflow.org/job-name": "tf", "training.kubeflow.org/operator-name": "tfjob-controller",
   "training.kubeflow.org/replica-type": "worker"}},
 "spec": {"containers": [{"name": "main", "image": "app", "command": ["PLANTED"], "args": ["--key=PLANTED"],
  "livenessProbe": {"httpGet": {"port": 80, "httpHeaders": [{"name": "Authorization", "value": "PLANTED"}]}},
  "env": [{"name": "PLANTED_NAME", "value": "PLANTED"},
   {"name": "TF_CONFIG", "value": "{\"cluster\": {\"worker\": [\"PLANTED:1\", \"b:1\", \"c:1\"]}}"}]}]},
 "status": {"conditions": [{"type": "Custom", "status": "False", "message": "PLANTED"}]}})";

struct Snapshotting : Scenario {
  ~Snapshotting() {
    kill_all();
    for (const std::string& path : made) {
      api.patch(path, parse_json(R"({"metadata": {"finalizers": null}})"));
      api.remove_now(path);
    }
  }

  void make(const char* objects) {
    for (const Json list = parse_json(objects); const Json& object : list.items()) {
      api.create(object);
      made.push_back(api.path_of(object));
    }
  }

  // The exit code, and all that was printed.
  std::pair<int, std::string> snapshot(Command arguments, const char* user = kAdmin) {
    arguments.insert(arguments.begin(),
                     {muster_program(), "snapshot", "--kubeconfig", cluster.kubeconfig(user)});
    const auto process = cluster.spawn("snapshot", arguments);
    const int code = process->wait();
    return {code, process->log()};
  }

  // Each pod's node, or else why it waits.
  std::map<std::string, std::string> simulated() const {
    const Json result = parse_json(folder.run(
        {"/bin/sh", "-c", R"("$0" simulate -f "$1" --output=json 2>/dev/null)", muster_program(), file}));
    std::map<std::string, std::string> fates;
    for (const auto& [list, field] : {std::pair("placements", "node"), {"waiting", "message"}}) {
      for (const Json& entry : result[list].items())
        fates[entry["pod"].as_string()] = entry[field].as_string();
    }
    std::erase_if(fates, [](const auto& entry) { return !entry.first.starts_with("default/"); });
    return fates;
  }

  std::map<std::string, std::string> observed() {
    std::map<std::string, std::string> fates;
    for (const PodState& state : find_pods(api).all) {
      if (!state.name.starts_with("running"))
        fates["default/" + state.name] = state.node.empty() ? state.message : state.node;
    }
    return fates;
  }

  const std::string file = folder.path() / "cluster.json";
  std::vector<std::string> made;
};

TEST_CASE_METHOD(Snapshotting, "simulate on a snapshot gives the placements that a fresh daemon makes") {
  add_priority_class("training", 100);
  define_kind("scheduling.volcano.sh", "v1beta1", "PodGroup", false);
  make(kSnapshotObjects);
  api.create_all(nodes(4, {.name = "big", .gpus = 8}));
  api.create_all(nodes(2, {.name = "north", .gpus = 2, .labels = {{"site", "1.10"}}}));
  api.create(node({.name = "tainted",
                   .gpus = 8,
                   .extra = R"({"spec": {"taints": [{"key": "ml", "effect": "NoSchedule"}]}})"}));
  api.create(pod({.name = "running", .gpus = 3, .queue = "lab", .node = "big-2"}));
  // More than one page of a list.
  api.create_all(pods(500, {.name = "running-elsewhere", .node = "gone"}));
  api.create_all(
      gang(2, {.name = "train", .gpus = 6, .extra = R"({"spec": {"priorityClassName": "training"}})"}));
  api.create_all(gang(2, {.name = "huge", .gpus = 9}));
  api.create_all(pods(4, {.name = "limited", .gpus = 1, .queue = "lab"}));
  api.create_all(pods(3, {.name = "sharded", .gpus = 2, .labels = {{"muster.scheduler/shard", "north"}}}));
  api.create(pod({.name = "tolerant",
                  .gpus = 8,
                  .extra = R"({"spec": {"tolerations": [{"key": "ml", "operator": "Exists"}],
      "nodeSelector": {"kubernetes.io/hostname": "tainted"}}})"}));
  api.create_all(pods(
      5, {.name = "apart", .labels = {{"env", "apart"}}, .extra = R"({"spec": {"affinity": {"podAntiAffinity":
      {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "kubernetes.io/hostname",
       "labelSelector": {"matchLabels": {"env": "apart"}}}]}}}})"}));
  for (const std::string group : {"pair", "trio", "broken"})
    api.create_all(
        pods(2, {.name = group, .gpus = 1, .annotations = {{"scheduling.k8s.io/group-name", group}}}));
  api.create(pod(
      {.name = "stored",
       .extra =
           R"({"spec": {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "saved"}}]}})"}));
  api.create(
      pod({.name = "gated", .extra = R"({"spec": {"schedulingGates": [{"name": "example.com/hold"}]}})"}));
  api.create_all(pods(2, {.name = "tf", .extra = kPodWithSecrets}));
  api.create_all(pods(6, {.name = "lone", .gpus = 1, .cpu = "1"}));
  configure("# PLANTED\n" + document("Queue", "lab", "limit: {nvidia.com/gpu: 5}") +
            document("SchedulingShard", "north", "nodeSelector: {matchLabels: {site: 1.10}}"));

  const auto [code, output] = snapshot({file, "--config", folder.path() / "muster.yaml"});
  INFO(output);
  REQUIRE(code == 0);
  const std::string text = read_file(file);
  for (const char* word : {"PLANTED", "managedFields"}) CHECK_FALSE(text.contains(word));
  CHECK(text.contains("running-elsewhere-499"));
  CHECK(std::filesystem::status(file).permissions() ==
        (std::filesystem::perms::owner_read | std::filesystem::perms::owner_write));
  std::map<std::string, std::string> predicted = simulated();

  start();
  expect({{.pods = "train", .bound = 2},
          {.pods = "huge", .waiting = 2, .reason = "Unschedulable"},
          {.pods = "limited", .bound = 2, .waiting = 2, .says = {"limit"}},
          {.pods = "sharded", .bound = 2, .waiting = 1, .on = "north"},
          {.pods = "tolerant", .bound = 1, .on = "tainted"},
          {.pods = "apart", .bound = 4, .waiting = 1},
          {.pods = "pair", .bound = 2},
          {.pods = "trio", .waiting = 2, .says = {"2 of 3"}},
          {.pods = "broken", .waiting = 2, .says = {"cannot read"}},
          {.pods = "stored", .bound = 1, .on = "big-3"},
          {.pods = "tf", .waiting = 2, .says = {"2 of 3"}},
          {.pods = "lone", .bound = 6}});
  std::map<std::string, std::string> actual = observed();
  // Only the API server speaks of a gated pod.
  for (auto* fates : {&predicted, &actual}) {
    CHECK_FALSE((*fates)["default/gated"].starts_with("big"));
    fates->erase("default/gated");
  }
  CHECK(predicted.size() == actual.size());
  for (const auto& [name, fate] : actual) {
    INFO(name);
    // What follows these words is put otherwise for a file.
    const auto comparable = [](const std::string& text) {
      return text.substr(0, text.find("cannot read it"));
    };
    CHECK(comparable(predicted[name]) == comparable(fate));
  }
}

TEST_CASE_METHOD(Snapshotting, "a snapshot says what it may not list, and replaces a file only if told to") {
  api.create(node({.name = "box", .gpus = 1}));
  api.create(pod({.name = "job", .gpus = 1}));
  const auto [refused_code, refused] = snapshot({file}, kNobody);
  CHECK(refused_code == 1);
  CHECK_THAT(refused, ContainsSubstring("cannot list nodes"));
  CHECK_FALSE(std::filesystem::exists(file));

  folder.write("cluster.json", "mine");
  CHECK_THAT(snapshot({file}).second, ContainsSubstring("exists; add --yes"));
  CHECK_THAT(snapshot({folder.path(), "--yes"}).second, ContainsSubstring("is not a regular file"));
  CHECK_THAT(snapshot({file + ".d/new"}).second, ContainsSubstring("cannot write the file"));
  CHECK(read_file(file) == "mine");

  const auto [code, output] = snapshot({"-o", file, "--yes"}, kKubeScheduler);
  CHECK(code == 0);
  CHECK_THAT(output, ContainsSubstring("you may not list") && ContainsSubstring("jobs.batch"));
  const Json saved = parse_json(read_file(file));
  CHECK(saved["collections"]["/apis/batch/v1/jobs"].as_string() == "forbidden");
  CHECK(saved["collections"]["/apis/scheduling.k8s.io/v1alpha1/workloads"].as_string() == "absent");
  CHECK(simulated() == std::map<std::string, std::string>{{"default/job", "box"}});
  CHECK(parse_json(snapshot({}).second)["kind"].as_string() == "Snapshot");
}

}  // namespace
}  // namespace muster::launcher
