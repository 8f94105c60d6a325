#include "scheduler/cache/pod_keys.h"

#include <algorithm>
#include <array>
#include <string_view>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "config/messages.h"
#include "scheduler/cache/keys.h"

namespace muster::cache {
namespace {

constexpr std::string_view kPrefix = "muster.scheduler/";
constexpr std::string_view kLabel = "label";
constexpr std::string_view kAnnotation = "annotation";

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
    {"role", kLabel},
    {"role-min-members", kAnnotation},
    {"require-topology", kAnnotation},
    {"gpu-fraction", kAnnotation, kUseWholeGpus},
    {"gpu-memory", kAnnotation, kUseWholeGpus},
    {"prefer-topology", kAnnotation},
    {"max-runtime", kAnnotation},
    {"gpu-devices", kAnnotation},
});

constexpr std::array kOrdinalLabels = {"training.kubeflow.org/replica-index",
                                       "leaderworkerset.sigs.k8s.io/worker-index",
                                       "apps.kubernetes.io/pod-index"};
constexpr std::array kSharingAnnotations = {"gpu-fraction", "gpu-memory", "gpu-fraction-num-devices"};
constexpr std::array kSharingResources = {"gpu.intel.com/millicores", "gpu.intel.com/memory.max",
                                          "gpu.intel.com/tiles"};
constexpr std::array kForeignGangLabels = {"scheduling.x-k8s.io/pod-group",
                                           "pod-group.scheduling.sigs.k8s.io/name",
                                           "kueue.x-k8s.io/pod-group-name"};
constexpr std::array kForeignGangAnnotations = {"scheduling.k8s.io/group-name",
                                                "scheduling.volcano.sh/group-name", "pod-group-name",
                                                "gang.scheduling.koordinator.sh/name"};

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

void read_gang(const Keys& keys, PodInfo& info) {
  const KeyValue gang = keys.label(kGangLabel.text());
  info.gang_name = gang.name();
  if (gang && info.gang_name.empty()) {
    keys.fail(absl::StrCat(gang.where(), " is empty: name the gang, or remove it"));
  }
  const KeyValue minimum = keys.annotation(kMinMembersAnnotation);
  if (minimum.is("all")) {
    keys.fail(unsupported(absl::StrCat(minimum.where(), ": all"), "give the number of members"));
  }
  info.min_members = minimum.count(1).value_or(0);
  if (info.min_members > 1 && info.gang_name.empty()) {
    minimum.refuse(absl::StrCat("the pod is in no gang, so give every member the label ", kGangLabel));
  }
}

void read_role(const Keys& keys, PodInfo& info) {
  info.role = keys.label("muster.scheduler/role").name();
  const KeyValue minimum = keys.annotation("muster.scheduler/role-min-members");
  const std::optional<int32_t> members = minimum.count(0);
  if (!members) return;
  if (info.role.empty()) {
    minimum.refuse("the pod has no role, so give it the label muster.scheduler/role");
  } else if (info.gang_name.empty()) {
    minimum.refuse(absl::StrCat("the pod is in no gang, so give every member the label ", kGangLabel));
  } else {
    info.role_minimums = {{info.role, *members}};
  }
}

std::optional<absl::Duration> max_runtime_of(const wire::PodSpec& spec, const Keys& keys) {
  std::optional<absl::Duration> shortest = keys.annotation("muster.scheduler/max-runtime").duration();
  const std::optional<int64_t> kueues = keys.label("kueue.x-k8s.io/max-exec-time-seconds").count(1);
  for (const std::optional<int64_t>& seconds : {spec.active_deadline_seconds, kueues}) {
    if (seconds) shortest = std::min(absl::Seconds(*seconds), shortest.value_or(absl::InfiniteDuration()));
  }
  return shortest;
}

// Only the order of ordinals matters, so a JobSet's leave room for the largest indexed Job.
std::optional<int32_t> ordinal_of(const Keys& keys, std::string_view pod_name) {
  constexpr int64_t kMostIndexes = 100'000;
  const auto number = [](std::string_view text) {
    int32_t value = 0;
    return absl::SimpleAtoi(text, &value) && value >= 0 ? std::optional(value) : std::nullopt;
  };
  const std::optional<int32_t> index = number(keys.either("batch.kubernetes.io/job-completion-index").text());
  if (const auto job = number(keys.label("jobset.sigs.k8s.io/job-index").text())) {
    return static_cast<int32_t>(std::min<int64_t>(*job * kMostIndexes + index.value_or(0), INT32_MAX));
  }
  if (index) return index;
  for (const char* key : kOrdinalLabels) {
    if (const auto value = number(keys.label(key).text())) return value;
  }
  const size_t dash = pod_name.rfind('-');
  return dash == std::string_view::npos ? std::nullopt : number(pod_name.substr(dash + 1));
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

void read_keys(const wire::Pod& pod, PodInfo& info) {
  const Keys keys(pod.metadata, info.invalid);
  // Names come first, because a misspelt key is often why another seems to be missing.
  keys.fail(check_names(pod.metadata.labels, kLabel));
  keys.fail(check_names(pod.metadata.annotations, kAnnotation));
  read_gang(keys, info);
  read_role(keys, info);
  info.topology = {.required = keys.annotation("muster.scheduler/require-topology").label_key(),
                   .preferred = keys.annotation("muster.scheduler/prefer-topology").label_key()};
  info.queue_name = keys.label(kQueueLabel.text()).name();
  info.shard_name = keys.label(kShardLabel.text()).name();
  info.preemptible = keys.label("muster.scheduler/preemptible").flag().value_or(true);
  info.max_runtime = max_runtime_of(pod.spec, keys);
  if (!info.gang_name.empty()) info.ordinal = ordinal_of(keys, pod.metadata.name);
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
      !where.empty() && !pod.metadata.labels.contains(kGangLabel.str())) {
    return unsupported(
        absl::StrCat("a gang named by ", where),
        absl::StrCat("add the label ", kGangLabel, " and the annotation ", kMinMembersAnnotation));
  }
  return {};
}

}  // namespace muster::cache
