#include "test/parity/scene.h"

#include <utility>

#include <absl/strings/str_cat.h>

#include "test/launcher/objects.h"

namespace muster::parity {
namespace {

using absl::StrCat;
using launcher::kGpu;

constexpr int kNodes = 16;
constexpr int kBoundPods = 44;

Json random_taint(Dice& dice, const char* key) {
  return json(R"({"key": "$0", "value": "$1", "effect": "$2"})", key, dice.one_of({"ml", "web", ""}),
              dice.one_of({"NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"}));
}

Json random_node(Dice& dice, const std::string& name) {
  Json node = object("v1", "Node", name);
  Json& labels = node["metadata"]["labels"];
  if (dice.percent(96)) labels[kHost] = name;
  if (dice.percent(90)) {
    const std::string zone = dice.zone();
    labels[kZone] = zone;
    if (dice.percent(85)) labels[kRegion] = zone == "c" ? "west" : "east";
    if (dice.percent(25)) labels[kOldZone] = zone;
  }
  if (dice.percent(80)) labels["rack"] = dice.one_of({"r0", "r1", "r2", "r3", "r4", ""});
  if (dice.percent(75)) labels["disk"] = dice.one_of({"ssd", "hdd"});
  if (dice.percent(85)) labels["generation"] = dice.one_of({"1", "3", "05", "8", "12", "new"});

  if (dice.percent(6)) node["spec"]["unschedulable"] = true;
  for (const char* key : {"team", "spot"}) {
    if (dice.percent(12)) node["spec"]["taints"].push_back(random_taint(dice, key));
  }

  Json room;
  room["cpu"] = dice.one_of({"8", "11500m", "12", "16", "24", "32"});
  room["memory"] = dice.one_of({"16Gi", "24G", "32Gi", "48Gi", "64Gi"});
  room["pods"] = dice.percent(12) ? dice.one_of({"2", "3", "4"}) : "110";
  if (dice.percent(80)) room["ephemeral-storage"] = dice.one_of({"10Gi", "40Gi"});
  if (dice.percent(60)) room[kGpu] = dice.one_of({"0", "2", "4", "8"});
  if (dice.percent(60)) room["hugepages-2Mi"] = dice.one_of({"256Mi", "1Gi"});
  node["status"] = Json::Object{{"capacity", room}, {"allocatable", room}};
  return node;
}

// Gives a pod its containers. A pod-level request must cover them all, so this keeps their sum.
class Containers {
 public:
  explicit Containers(Dice& dice) : dice_(dice) {}

  void add_to(Json& spec) {
    for (int count = dice_.between(1, 2); count > 0; --count) spec["containers"].push_back(next(4));
    for (int count = dice_.percent(30) ? dice_.between(1, 3) : 0; count > 0; --count) {
      const bool sidecar = dice_.percent(50);
      Json container = next(sidecar ? 3 : 10);
      if (sidecar) container["restartPolicy"] = "Always";
      spec["initContainers"].push_back(container);
    }
    if (dice_.percent(12)) {
      Json& requests = spec["resources"]["requests"];
      const int which = dice_.between(0, 2);
      if (which != 0) requests["cpu"] = StrCat(millicores_ + 500 * dice_.between(0, 4), "m");
      if (which != 1) requests["memory"] = StrCat(mebibytes_ + 1024 * dice_.between(0, 6), "Mi");
    }
    if (dice_.percent(12)) spec["runtimeClassName"] = "sandbox";
  }

 private:
  // Amounts come in coarse steps, so that a pod often fills a node exactly.
  Json next(int most_steps) {
    Json container = json(R"({"name": "c$0", "image": "example.com/work:1"})", count_++);
    Json& resources = container["resources"];
    if (dice_.percent(75)) {
      const int amount = 500 * dice_.between(0, most_steps);
      millicores_ += amount;
      resources[dice_.percent(85) ? "requests" : "limits"]["cpu"] = StrCat(amount, "m");
    }
    if (dice_.percent(65)) {
      const int amount = 1024 * dice_.between(0, most_steps);
      mebibytes_ += amount;
      resources["requests"]["memory"] = StrCat(amount, "Mi");
      if (dice_.percent(6)) resources["limits"]["hugepages-2Mi"] = dice_.one_of({"128Mi", "256Mi"});
    }
    if (dice_.percent(6)) resources["requests"]["ephemeral-storage"] = dice_.one_of({"0", "5Gi", "1e10"});
    if (dice_.percent(8)) resources["limits"][kGpu] = dice_.one_of({"0", "1", "2", "4"});
    if (dice_.percent(18)) container["ports"].push_back(port());
    return container;
  }

  // No two containers of a pod get the same number.
  Json port() {
    const int number = 8000 + ports_++;
    Json port =
        json(R"({"containerPort": $0, "protocol": "$1"})", number, dice_.one_of({"TCP", "TCP", "UDP"}));
    if (dice_.percent(85)) port["hostPort"] = number;
    if (dice_.percent(50)) port["hostIP"] = dice_.one_of({"0.0.0.0", "192.0.2.1", "192.0.2.2"});
    return port;
  }

  Dice& dice_;
  int count_ = 0;
  int ports_ = 0;
  int millicores_ = 0;
  int mebibytes_ = 0;
};

Json random_toleration(Dice& dice) {
  if (dice.percent(15)) return json(R"({"operator": "Exists"})");
  Json toleration =
      json(R"({"key": "$0"})", dice.one_of({"team", "spot", "node.kubernetes.io/unschedulable"}));
  toleration["operator"] = dice.one_of({"Exists", "Exists", "Equal", ""});
  if (toleration["operator"].as_string() != "Exists") toleration["value"] = dice.one_of({"ml", "web", ""});
  toleration["effect"] = dice.one_of({"", "", "NoSchedule", "NoExecute"});
  return toleration;
}

Json random_node_expression(Dice& dice) {
  switch (dice.between(0, 3)) {
    case 0:
      return json(R"({"key": "$0", "operator": "$1", "values": ["$2", "$3"]})", kZone,
                  dice.one_of({"In", "NotIn"}), dice.zone(), dice.zone());
    case 1:
      return json(R"({"key": "$0", "operator": "$1"})", dice.one_of({"rack", "disk"}),
                  dice.one_of({"Exists", "Exists", "DoesNotExist"}));
    case 2:
      return json(R"({"key": "generation", "operator": "$0", "values": ["$1"]})", dice.one_of({"Gt", "Lt"}),
                  dice.one_of({"3", "5", "8", "10", "many"}));
    default:
      return json(R"({"key": "rack", "operator": "NotIn", "values": ["$0"]})", dice.one_of({"r0", "r1", ""}));
  }
}

Json random_node_term(Dice& dice, const std::vector<std::string>& nodes) {
  Json term = Json::Object{};
  if (dice.percent(5)) return term;
  const bool by_name = dice.percent(20);
  if (by_name) {
    term["matchFields"].push_back(json(R"({"key": "metadata.name", "operator": "$0", "values": ["$1"]})",
                                       dice.one_of({"In", "NotIn"}), dice.among(nodes)));
  }
  for (int count = dice.between(1, 2) - by_name; count > 0; --count)
    term["matchExpressions"].push_back(random_node_expression(dice));
  return term;
}

std::string random_app(Dice& dice) { return dice.one_of({"web", "web", "db", "db", "cache", "batch"}); }

// It often selects the pod's own app, as real ones do. It may be null.
Json random_pod_selector(Dice& dice, const std::string& own_app) {
  const int roll = dice.between(0, 99);
  if (roll < 3) return nullptr;
  if (roll < 8) return Json::Object{};
  if (roll < 70) return json(R"({"matchLabels": {"app": "$0"}})", roll < 50 ? own_app : random_app(dice));
  if (roll < 80) {
    return json(R"({"matchExpressions": [{"key": "role", "operator": "$0"}]})",
                dice.one_of({"Exists", "DoesNotExist"}));
  }
  return json(R"({"matchExpressions": [{"key": "app", "operator": "$0", "values": ["$1", "$2"]}]})",
              dice.one_of({"In", "NotIn"}), random_app(dice), random_app(dice));
}

std::string random_namespace(Dice& dice) { return dice.one_of({"red", "red", "red", "green", "blue"}); }

Json random_pod_term(Dice& dice, const std::string& own_app, const std::string& topology_key) {
  Json term =
      Json::Object{{"topologyKey", topology_key}, {"labelSelector", random_pod_selector(dice, own_app)}};
  if (!term["labelSelector"].is_null() && dice.percent(25))
    term[dice.one_of({"matchLabelKeys", "mismatchLabelKeys"})].push_back("version");
  if (dice.percent(25)) term["namespaces"] = Json::Array{random_namespace(dice), random_namespace(dice)};
  if (dice.percent(25)) {
    term["namespaceSelector"] =
        json(dice.one_of({"{}", R"({"matchLabels": {"stage": "live"}})",
                          R"({"matchExpressions": [{"key": "stage", "operator": "DoesNotExist"}]})"}));
  }
  return term;
}

Json random_spread(Dice& dice, const std::string& own_app, const char* topology_key) {
  Json spread = json(R"({"topologyKey": "$0", "maxSkew": $1, "whenUnsatisfiable": "DoNotSchedule"})",
                     topology_key, dice.one_of({"1", "1", "1", "2", "3"}));
  spread["labelSelector"] = random_pod_selector(dice, own_app);
  if (!spread["labelSelector"].is_null() && dice.percent(20)) spread["matchLabelKeys"].push_back("version");
  if (dice.percent(10)) {
    spread["whenUnsatisfiable"] = "ScheduleAnyway";
  } else if (dice.percent(30)) {
    spread["minDomains"] = dice.between(2, 6);
  }
  for (const char* policy : {"nodeAffinityPolicy", "nodeTaintsPolicy"}) {
    if (dice.percent(50)) spread[policy] = dice.one_of({"Honor", "Ignore"});
  }
  return spread;
}

Json random_pod(Dice& dice, const std::string& name, const std::vector<std::string>& nodes, bool bound) {
  Json pod = object("v1", "Pod", name);
  pod["metadata"]["namespace"] = random_namespace(dice);
  // No bound pod is of the app "novel", so a waiting one can be the first of its kind.
  const std::string app = !bound && dice.percent(12) ? "novel" : random_app(dice);
  Json& labels = pod["metadata"]["labels"];
  labels["app"] = app;
  if (dice.percent(70)) labels["version"] = dice.one_of({"v1", "v2"});
  if (dice.percent(30)) labels["role"] = "leader";

  Json& spec = pod["spec"];
  spec["schedulerName"] = kSchedulerName;
  if (bound) spec["nodeName"] = dice.among(nodes);
  Containers(dice).add_to(spec);
  if (dice.percent(8)) spec["hostNetwork"] = true;
  for (int count = dice.between(0, 3); count > 0; --count)
    spec["tolerations"].push_back(random_toleration(dice));
  if (dice.percent(8)) spec["nodeSelector"]["disk"] = dice.one_of({"ssd", "hdd"});
  if (dice.percent(5)) spec["nodeSelector"][kRegion] = dice.one_of({"east", "west"});

  constexpr const char* kRequired = "requiredDuringSchedulingIgnoredDuringExecution";
  const auto terms = [&](int chance) { return dice.percent(chance) ? 1 + dice.percent(30) : 0; };
  for (int count = terms(20); count > 0; --count)
    spec["affinity"]["nodeAffinity"][kRequired]["nodeSelectorTerms"].push_back(random_node_term(dice, nodes));
  for (int count = terms(14); count > 0; --count) {
    spec["affinity"]["podAffinity"][kRequired].push_back(
        random_pod_term(dice, app, dice.one_of({kHost, kZone, kZone, "rack"})));
  }
  for (int count = terms(bound ? 6 : 14); count > 0; --count) {
    spec["affinity"]["podAntiAffinity"][kRequired].push_back(
        random_pod_term(dice, app, dice.one_of({kHost, kHost, kHost, "rack", "rack", kZone})));
  }
  if (dice.percent(30)) {
    for (const char* key : {kHost, kZone, "rack"}) {
      if (dice.percent(45)) spec["topologySpreadConstraints"].push_back(random_spread(dice, app, key));
    }
  }
  return pod;
}

// What a kubelet reports while it is resizing the pod.
Json resizing_status(Dice& dice, const Json& spec) {
  const auto amounts = [&] {
    return json(R"({"cpu": "$0m", "memory": "$1Gi"})", 500 * dice.between(0, 6), dice.between(0, 5));
  };
  Json status = Json::Object{{"phase", "Running"}};
  for (const auto& [containers, statuses] :
       {std::pair{"containers", "containerStatuses"}, {"initContainers", "initContainerStatuses"}}) {
    for (const Json& container : spec[containers].items()) {
      Json entry = Json::Object{{"name", container["name"]}};
      if (dice.percent(85)) entry["resources"]["requests"] = amounts();
      if (dice.percent(70)) entry["allocatedResources"] = amounts();
      status[statuses].push_back(entry);
    }
  }
  if (dice.percent(60)) {
    status["conditions"].push_back(json(R"({"type": "PodResizePending", "status": "True", "reason": "$0"})",
                                        dice.one_of({"Infeasible", "Deferred"})));
  }
  return status;
}

void age(Dice& dice, Json& bound_pod) {
  if (dice.percent(10)) {
    bound_pod["status"]["phase"] = dice.one_of({"Succeeded", "Failed"});
  } else if (dice.percent(20)) {
    const Json status = resizing_status(dice, bound_pod["spec"]);
    bound_pod["status"] = status;
  }
  if (dice.percent(12)) bound_pod["metadata"]["finalizers"].push_back(kTerminating);
  if (dice.percent(30)) bound_pod["spec"]["schedulerName"] = "default-scheduler";
  if (dice.percent(3)) bound_pod["spec"]["nodeName"] = "departed";
}

}  // namespace

Json object(std::string_view api_version, std::string_view kind, std::string_view name) {
  return json(R"({"apiVersion": "$0", "kind": "$1", "metadata": {"name": "$2"}})", api_version, kind, name);
}

Json nodes_with(std::string_view key, std::string_view value) {
  return json(
      R"({"nodeSelectorTerms": [{"matchExpressions": [{"key": "$0", "operator": "In", "values": ["$1"]}]}]})",
      key, value);
}

Json owned_by(const Json& pod, std::string_view name) {
  return json(R"({"name": "$0", "namespace": "$1", "ownerReferences": [
                   {"apiVersion": "v1", "kind": "Pod", "name": "$2", "uid": "$3$2", "controller": true}]})",
              name, pod["metadata"]["namespace"].as_string(), pod["metadata"]["name"].as_string(), kUidOf);
}

std::vector<Json> shared_objects() {
  std::vector<Json> objects;
  for (const std::string_view name : {"red", "green", "blue"}) {
    Json& labels = objects.emplace_back(object("v1", "Namespace", name))["metadata"]["labels"];
    labels["resource.kubernetes.io/admin-access"] = "true";
    if (name != "blue") labels["stage"] = name == "green" ? "live" : "trial";
  }
  Json& sandbox = objects.emplace_back(object("node.k8s.io/v1", "RuntimeClass", "sandbox"));
  sandbox["handler"] = "sandbox";
  sandbox["overhead"] = json(R"({"podFixed": {"cpu": "1", "memory": "2Gi"}})");
  objects.emplace_back(object("scheduling.k8s.io/v1", "PriorityClass", kLowestPriority))["value"] = -1;
  return objects;
}

Scene generate_scene(uint32_t seed, int waiting_pods) {
  Dice dice(seed);
  Scene scene;
  std::vector<std::string> nodes;
  for (int index = 0; index < kNodes; ++index)
    scene.objects.push_back(
        random_node(dice, nodes.emplace_back(StrCat("n", absl::Dec(index, absl::kZeroPad2)))));
  for (int index = 0; index < kBoundPods; ++index)
    age(dice, scene.pods.emplace_back(random_pod(dice, StrCat("bound-", index), nodes, true)));
  for (int index = 0; index < waiting_pods; ++index)
    scene.pods.push_back(random_pod(dice, StrCat(kWaitingPod, index), nodes, false));
  add_volumes(scene, dice, nodes);
  add_devices(scene, dice, nodes);
  return scene;
}

}  // namespace muster::parity
