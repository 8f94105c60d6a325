// muster and the real kube-scheduler must find the same nodes feasible for every generated pod.
// PARITY_PODS and PARITY_SEED choose how many pods, and which.

#include <algorithm>
#include <cstdlib>
#include <format>
#include <iostream>

#include <absl/log/initialize.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <catch2/catch_test_macros.hpp>

#include "test/parity/judges.h"
#include "test/parity/scene.h"

namespace muster::parity {
namespace {

using launcher::Client;

constexpr int kPodsPerScene = 100;
// With fewer, a filter may have nothing to decide by chance.
constexpr int kUsualPods = 300;

constexpr const char* kFilters[] = {
    "NodeUnschedulable", "TaintToleration",    "NodeAffinity",     "NodePorts",
    "NodeResourcesFit",  "VolumeRestrictions", "NodeVolumeLimits", "VolumeBinding",
    "VolumeZone",        "PodTopologySpread",  "InterPodAffinity", "DynamicResources",
};

int setting(const char* variable, int fallback) {
  const char* text = std::getenv(variable);
  if (text == nullptr || *text == '\0') return fallback;
  int value = 0;
  if (!absl::SimpleAtoi(text, &value) || value < 1)
    FAIL(variable << " must be a number above 0, not " << text);
  return value;
}

bool is_terminating(const Json& object) {
  return std::ranges::contains(object["metadata"]["finalizers"].items(), Json(kTerminating));
}

kube::Request merge_patch(std::string path, const Json& changes) {
  return {
      .method = "PATCH", .path = std::move(path), .content_type = kube::kMergePatch, .body = changes.dump()};
}

void load(Client& api, const std::vector<Json>& objects) {
  api.create_all(objects);
  std::vector<kube::Request> deletions;
  for (const Json& object : objects) {
    if (is_terminating(object)) deletions.push_back({.method = "DELETE", .path = api.path_of(object)});
  }
  api.send_all(deletions);
}

void load(Client& api, const Scene& scene) {
  load(api, scene.pods);
  std::map<std::string, std::string> uids;
  for (const Json& pod : api.list("/api/v1/pods")) {
    const Json& metadata = pod["metadata"];
    uids[absl::StrCat("\"", kUidOf, metadata["name"].as_string(), "\"")] = metadata["uid"].dump();
  }
  std::vector<Json> objects;
  objects.reserve(scene.objects.size());
  for (const Json& object : scene.objects)
    objects.push_back(launcher::parse_json(absl::StrReplaceAll(object.dump(), uids)));
  load(api, objects);
}

void unload(Client& api, const Scene& scene) {
  std::vector<kube::Request> releases;
  std::set<std::string> collections;
  for (const std::vector<Json>* objects : {&scene.pods, &scene.objects}) {
    for (const Json& object : *objects) {
      const std::string path = api.path_of(object);
      collections.insert(path.substr(0, path.rfind('/')));
      if (is_terminating(object))
        releases.push_back(merge_patch(path, json(R"({"metadata": {"finalizers": null}})")));
    }
  }
  api.send_all(releases);
  for (const std::string& collection : collections) api.remove_now(collection);
}

// The claims that the pod names, and the volumes that name those.
std::vector<Json> belongings_of(const Scene& scene, const Json& pod) {
  const std::string text = pod.dump();
  const auto is_its_claim = [&](const std::string& name) {
    return !name.empty() &&
           (text.contains("\"" + name + "\"") || name.starts_with(pod["metadata"]["name"].as_string() + "-"));
  };
  std::vector<Json> found;
  for (const Json& object : scene.objects) {
    const bool is_claim = object["kind"].as_string().ends_with("Claim");
    if (is_its_claim((is_claim ? object["metadata"] : object["spec"]["claimRef"])["name"].as_string()))
      found.push_back(object);
  }
  return found;
}

bool falls_back_on_all(const Json& claim) {
  return std::ranges::any_of(claim["spec"]["devices"]["requests"].items(), [](const Json& request) {
    const Json::Array& alternatives = request["firstAvailable"].items();
    return alternatives.size() > 1 && alternatives.back()["allocationMode"].as_string() == "All";
  });
}

// The plugins that docs/parity.md allows to differ about this pod, each with its row there.
std::map<std::string, std::string> allowances_for(const Scene& scene, const Json& pod) {
  std::map<std::string, std::string> allowances;
  for (const Json& object : belongings_of(scene, pod)) {
    if (falls_back_on_all(object)) allowances["DynamicResources"] = "All as a later alternative";
    if (pod["spec"]["resourceClaims"].items().size() > 1 && object["spec"].dump().contains("adminAccess"))
      allowances["DynamicResources"] = "Admin access beside another claim";
    const Json& spec = object["spec"];
    if (spec["claimRef"].is_null()) continue;
    const bool awaits_its_claim = !object["status"].is_null();
    const bool ephemeral = spec["claimRef"]["name"].as_string().starts_with(kWaitingPod);
    if (awaits_its_claim) {
      if (spec["storageClassName"].as_string() != "local") allowances["VolumeBinding"] = "Pre-bound volume";
    } else if (ephemeral && !object["metadata"]["labels"].is_null()) {
      allowances["VolumeZone"] = "Ephemeral volume in a zone";
    }
  }
  return allowances;
}

// The row of docs/parity.md that accounts for a difference. Empty if none does.
std::string known_difference(const Scene& scene, const Json& pod, const MusterAnswers& ours,
                             const Answer& their) {
  if (their.reasons.starts_with("SchedulerError")) {
    if (their.reasons.contains("\"NodeVolumeLimits\"") && their.reasons.contains("was not created for pod"))
      return "Another pod's foreign claim";
    if (their.reasons.contains("is currently being updated")) return "Incomplete pool";
    if (their.reasons.contains("a claim constraint would not be satisfied"))
      return "All devices, with a constraint";
  }

  const std::string& name = pod["metadata"]["name"].as_string();
  const bool rewritten = ours.with_all_namespaces.contains(name);
  const Answer& our = (rewritten ? ours.with_all_namespaces : ours.plain).at(name);
  std::string row = rewritten ? "Negative namespace selector" : "";
  const std::map<std::string, std::string> allowances = allowances_for(scene, pod);
  if (!std::ranges::includes(their.nodes, our.nodes)) {
    if (!allowances.contains("DynamicResources") || !their.reasons.contains("cannot allocate all claims"))
      return "";
    row = allowances.at("DynamicResources");
  }
  for (const std::string& node : their.nodes) {
    if (our.nodes.contains(node)) continue;
    if (!our.objectors.contains(node)) return "";
    for (const std::string& plugin : our.objectors.at(node)) {
      if (!allowances.contains(plugin)) return "";
      row = allowances.at(plugin);
    }
  }
  return row;
}

std::string describe(const Scene& scene, const Json& pod) {
  std::string description = "  " + pod.dump();
  for (const Json& object : belongings_of(scene, pod)) description += "\n  " + object.dump();
  return description;
}

struct Totals {
  int pods = 0;
  int agreed = 0;
  int unexplained = 0;
  std::map<std::string, int> known_differences;
  int fit_somewhere = 0;
  int pairs = 0;
  int fitting_pairs = 0;
  Tally tally;
};

void compare(launcher::ControlPlane& cluster, int seed, Totals& totals) {
  const Scene scene = generate_scene(seed, kPodsPerScene);
  load(cluster.api(), scene);
  const MusterAnswers ours = ask_muster(cluster.settings(), totals.tally);
  const Answers theirs = ask_kube_scheduler(cluster);
  unload(cluster.api(), scene);

  const int nodes =
      std::ranges::count(scene.objects, "Node", [](const Json& o) { return o["kind"].as_string(); });
  for (const Json& pod : scene.pods) {
    if (is_bound(pod)) continue;
    const std::string& name = pod["metadata"]["name"].as_string();
    const Answer& our = ours.plain.at(name);
    const Answer their = theirs.contains(name) ? theirs.at(name) : Answer{.reasons = "never queued"};
    ++totals.pods;
    totals.pairs += nodes;
    totals.fitting_pairs += std::ssize(their.nodes);
    totals.fit_somewhere += !their.nodes.empty();
    if (our.nodes == their.nodes) {
      ++totals.agreed;
      continue;
    }
    if (const std::string known = known_difference(scene, pod, ours, their); !known.empty()) {
      ++totals.known_differences[known];
      continue;
    }
    ++totals.unexplained;
    // Catch2 would wrap the lines, and the JSON could not be pasted.
    std::cout << std::format("\nSeed {}, {}:\n{}\n  kube-scheduler: [{}] {}\n  muster:         [{}] {}\n",
                             seed, name, describe(scene, pod), absl::StrJoin(their.nodes, " "), their.reasons,
                             absl::StrJoin(our.nodes, " "), our.reasons)
              << std::flush;
  }
}

void print(const Totals& totals) {
  std::cout << std::format(
                   "\nAgreed on {} of {} pods. {} fit somewhere, and {} of {} pod-node pairs fit.\n\n",
                   totals.agreed, totals.pods, totals.fit_somewhere, totals.fitting_pairs, totals.pairs)
            << std::format("{:<20}{:>10}{:>10}\n", "Filter", "Rejected", "Alone");
  for (const auto& [plugin, rejections] : totals.tally)
    std::cout << std::format("{:<20}{:>10}{:>10}\n", plugin, rejections.all, rejections.alone);
  std::cout << "\n";
  for (const auto& [cause, count] : totals.known_differences)
    std::cout << std::format("Known difference on {} pods: {}\n", count, cause);
}

TEST_CASE("muster and kube-scheduler agree on which nodes fit") {
  absl::InitializeLog();
  const int pods = setting("PARITY_PODS", kUsualPods);
  // Without controllers, nobody would lift the finalizers that this admission plugin adds.
  launcher::ControlPlane cluster(
      {.apiserver_flags = {"--disable-admission-plugins=StorageObjectInUseProtection"}, .kubelets = false});
  cluster.api().create_all(shared_objects());

  Totals totals;
  for (int seed = setting("PARITY_SEED", 1); totals.pods < pods; ++seed) compare(cluster, seed, totals);
  print(totals);

  CHECK(totals.unexplained == 0);
  if (totals.pods < kUsualPods) return;
  CHECK(totals.fit_somewhere > totals.pods / 2);
  for (const char* filter : kFilters) {
    INFO(filter);
    CHECK(totals.tally[filter].alone > 0);
  }
}

}  // namespace
}  // namespace muster::parity
