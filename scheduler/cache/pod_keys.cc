#include "scheduler/cache/pod_keys.h"

#include <algorithm>
#include <array>
#include <string_view>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "config/messages.h"

namespace muster::cache {
namespace {

constexpr std::string_view kPrefix = "muster.scheduler/";
constexpr std::string_view kLabel = "label";
constexpr std::string_view kAnnotation = "annotation";

constexpr std::string_view kUseOneMinimum =
    "remove it, and give the whole gang's minimum in muster.scheduler/min-members";
constexpr std::string_view kUseWholeGpus = "remove it, and request whole GPUs";

struct Key {
  std::string_view name;  // After kPrefix.
  std::string_view place;
  std::string_view instead;  // Set if this version cannot honour the key: what the user can do.
};

constexpr auto kKeys = std::to_array<Key>({
    {"gang", kLabel},
    {"min-members", kAnnotation},
    {"queue", kLabel},
    {"shard", kLabel},
    {"preemptible", kLabel},
    {"role", kLabel, kUseOneMinimum},
    {"role-min-members", kAnnotation, kUseOneMinimum},
    {"require-topology", kAnnotation, "remove it, and choose one domain with a node selector"},
    {"gpu-fraction", kAnnotation, kUseWholeGpus},
    {"gpu-memory", kAnnotation, kUseWholeGpus},
    // No placement can violate these.
    {"prefer-topology", kAnnotation},
    {"max-runtime", kAnnotation},
    {"gpu-devices", kAnnotation},
});

constexpr std::array kSharingAnnotations = {"gpu-fraction", "gpu-memory", "gpu-fraction-num-devices"};
constexpr std::array kSharingResources = {"gpu.intel.com/millicores", "gpu.intel.com/memory.max",
                                          "gpu.intel.com/tiles"};
constexpr std::array kForeignGangLabels = {"scheduling.x-k8s.io/pod-group",
                                           "pod-group.scheduling.sigs.k8s.io/name",
                                           "kueue.x-k8s.io/pod-group-name"};
constexpr std::array kForeignGangAnnotations = {"scheduling.k8s.io/group-name",
                                                "scheduling.volcano.sh/group-name", "pod-group-name",
                                                "gang.scheduling.koordinator.sh/name"};

std::string unsupported(std::string_view what, std::string_view instead) {
  return absl::StrCat(what, " is not supported by this version of muster: ", instead);
}

std::string nearest_key(std::string_view name) {
  std::array<std::string_view, kKeys.size()> names;
  std::ranges::transform(kKeys, names.begin(), &Key::name);
  return suggestion(name, names);
}

std::string check_names(const kube::StringMap& entries, std::string_view place) {
  for (const auto& [full_name, value] : entries) {
    if (!absl::StartsWithIgnoreCase(full_name, kPrefix)) continue;
    const std::string_view name = std::string_view(full_name).substr(kPrefix.size());
    const auto* key = std::ranges::find(kKeys, name, &Key::name);
    if (key == kKeys.end() || !full_name.starts_with(kPrefix)) {
      return absl::StrCat(place, " ", in_quotes(full_name), " is not one of the keys under ", kPrefix, ": ",
                          nearest_key(name));
    }
    if (!key->instead.empty()) return unsupported(absl::StrCat(place, " ", full_name), key->instead);
    if (key->place != place) {
      return absl::StrCat(full_name, " is among the pod's ", place, "s: move it to metadata.", key->place,
                          "s");
    }
  }
  return {};
}

const std::string* find(const kube::StringMap& entries, std::string_view key) {
  const auto found = entries.find(std::string(key));
  return found == entries.end() ? nullptr : &found->second;
}

std::string read_gang(const kube::ObjectMeta& metadata, PodInfo& info) {
  if (const std::string* gang = find(metadata.labels, kGangLabel.text())) {
    if (gang->empty()) return absl::StrCat("label ", kGangLabel, " is empty: name the gang, or remove it");
    info.gang_name = Name(*gang);
  }
  const std::string* text = find(metadata.annotations, kMinMembersAnnotation);
  if (text == nullptr) return {};
  if (absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(*text), "all")) {
    return unsupported(absl::StrCat("annotation ", kMinMembersAnnotation, ": all"),
                       "give the number of members");
  }
  int32_t minimum = 0;
  if (!absl::SimpleAtoi(*text, &minimum) || minimum < 1) {
    return absl::StrCat("annotation ", kMinMembersAnnotation, " is ", in_quotes(*text),
                        ": write a whole number from 1 to 2147483647");
  }
  if (minimum > 1 && info.gang_name.empty()) {
    return absl::StrCat("annotation ", kMinMembersAnnotation, " is ", minimum,
                        ", but the pod is in no gang: give every member the label ", kGangLabel);
  }
  info.min_members = minimum;
  return {};
}

std::string read_preemptible(const kube::ObjectMeta& metadata, PodInfo& info) {
  constexpr std::string_view kKey = "muster.scheduler/preemptible";
  const std::string* text = find(metadata.labels, kKey);
  if (text == nullptr || absl::EqualsIgnoreCase(*text, "true")) return {};
  if (!absl::EqualsIgnoreCase(*text, "false")) {
    return absl::StrCat("label ", kKey, " is ", in_quotes(*text), R"(: write "true" or "false")");
  }
  info.preemptible = false;
  return {};
}

// Where the pod joins a gang in another scheduler's words, or nothing.
std::string foreign_gang(const wire::Pod& pod) {
  for (const char* key : kForeignGangLabels) {
    if (pod.metadata.labels.contains(key)) return absl::StrCat("label ", key);
  }
  for (const char* key : kForeignGangAnnotations) {
    if (pod.metadata.annotations.contains(key)) return absl::StrCat("annotation ", key);
  }
  if (pod.spec.workload_ref) return "spec.workloadRef";
  if (pod.spec.scheduling_group) return "spec.schedulingGroup";
  return {};
}

}  // namespace

std::string read_keys(const kube::ObjectMeta& metadata, PodInfo& info) {
  if (const std::string* queue = find(metadata.labels, kQueueLabel.text())) info.queue_name = Name(*queue);
  if (const std::string* shard = find(metadata.labels, kShardLabel.text())) info.shard_name = Name(*shard);
  // Names come first, because a misspelt key is often why another seems to be missing.
  for (const std::string& problem :
       {check_names(metadata.labels, kLabel), check_names(metadata.annotations, kAnnotation),
        read_gang(metadata, info), read_preemptible(metadata, info)}) {
    if (!problem.empty()) return problem;
  }
  return {};
}

std::string unchecked_rule(const wire::Pod& pod, const Resources& requests) {
  for (const char* key : kSharingAnnotations) {
    if (pod.metadata.annotations.contains(key)) {
      return unsupported(absl::StrCat("annotation ", key), kUseWholeGpus);
    }
  }
  for (const auto& [resource, amount] : requests) {
    if (std::ranges::contains(kSharingResources, resource.text())) {
      return unsupported(absl::StrCat("the request for ", resource), kUseWholeGpus);
    }
  }
  if (const std::string where = foreign_gang(pod);
      !where.empty() && find(pod.metadata.labels, kGangLabel.text()) == nullptr) {
    return unsupported(
        absl::StrCat("a gang named by ", where),
        absl::StrCat("add the label ", kGangLabel, " and the annotation ", kMinMembersAnnotation));
  }
  return {};
}

}  // namespace muster::cache
