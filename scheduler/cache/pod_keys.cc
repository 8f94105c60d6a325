#include "scheduler/cache/pod_keys.h"

#include <algorithm>
#include <array>
#include <string_view>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "config/messages.h"
#include "scheduler/cache/dialects.h"
#include "scheduler/cache/gpu_keys.h"
#include "scheduler/cache/intel_keys.h"

namespace muster::cache {
namespace {

constexpr std::string_view kPrefix = "muster.scheduler/";
constexpr std::string_view kRoleMinimumAnnotation = "muster.scheduler/role-min-members";
constexpr std::string_view kLabel = "label";
constexpr std::string_view kAnnotation = "annotation";

struct Key {
  std::string_view name;  // After kPrefix.
  std::string_view place;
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
    {"gpu-fraction", kAnnotation},
    {"gpu-memory", kAnnotation},
    {"prefer-topology", kAnnotation},
    {"max-runtime", kAnnotation},
    {"gpu-devices", kAnnotation},
    {"gpu-groups", kAnnotation},
    {"gpu-ids", kAnnotation},
    {"reserved-gpu", kLabel},
    {"admitted-as", kAnnotation},
});

constexpr std::array kOrdinalLabels = {"training.kubeflow.org/replica-index",
                                       "leaderworkerset.sigs.k8s.io/worker-index",
                                       "apps.kubernetes.io/pod-index"};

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
    if (key->place != place) {
      return absl::StrCat(full_name, " is among the pod's ", place, "s: move it to metadata.", key->place,
                          "s");
    }
  }
  return {};
}

void read_gang(const Keys& keys, Membership& membership) {
  const KeyValue gang = keys.label(kGangLabel.text());
  membership.gang = gang.name();
  membership.labelled = !membership.gang.empty();
  if (gang && !membership.labelled) {
    keys.fail(absl::StrCat(gang.where(), " is empty: name the gang, or remove it"));
  }
  const KeyValue minimum = keys.annotation(kMinMembersAnnotation);
  if (!minimum.is("all")) membership.own.size.min_members = minimum.count(1).value_or(0);
}

void read_role(const Keys& keys, Membership& membership, PodInfo& info) {
  info.role = keys.label("muster.scheduler/role").name();
  membership.own_roles = !info.role.empty() || membership.own.size.min_members > 0;
  const KeyValue minimum = keys.annotation(kRoleMinimumAnnotation);
  const std::optional<int32_t> members = minimum.count(0);
  if (!members) return;
  if (info.role.empty()) minimum.refuse("the pod has no role, so give it the label muster.scheduler/role");
  membership.own.size.role_minimums = {{info.role, *members}};
}

// Refuses a minimum that nothing gives a meaning to.
void check_minimums(const Keys& keys, const Membership& membership) {
  const KeyValue minimum = keys.annotation(kMinMembersAnnotation);
  if (minimum.is("all") && membership.implied.size.min_members == 0 &&
      std::ranges::none_of(membership.referrals, &Referral::gives_size)) {
    minimum.refuse(
        absl::StrCat("muster knows the size of no owner of this pod, so write the number of members",
                     membership.labelled ? "" : ", and give each the label muster.scheduler/gang"));
  }
  if (!membership.gang.empty()) return;
  constexpr std::string_view kNoGang = "the pod is in no gang, so give every member the label ";
  if (membership.own.size.min_members > 1) minimum.refuse(absl::StrCat(kNoGang, kGangLabel));
  if (!membership.own.size.role_minimums.empty()) {
    keys.annotation(kRoleMinimumAnnotation).refuse(absl::StrCat(kNoGang, kGangLabel));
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

}  // namespace

void read_keys(const wire::Pod& pod, std::string other_problem, Shape& shape, PodInfo& info) {
  Membership membership;
  GangTerms& own = membership.own;
  const Keys keys(pod.metadata, own.invalid);
  // Names come first, because a misspelt key is often why another seems to be missing.
  keys.fail(check_names(pod.metadata.labels, kLabel));
  keys.fail(check_names(pod.metadata.annotations, kAnnotation));
  read_gang(keys, membership);
  read_role(keys, membership, info);
  own.topology = {.required = keys.annotation("muster.scheduler/require-topology").label_key(),
                  .preferred = keys.annotation("muster.scheduler/prefer-topology").label_key()};
  if (Name queue = keys.label(kQueueLabel.text()).name(); !queue.empty()) {
    own.queue = {QueueChoice::Source::kMuster, std::move(queue)};
  }
  own.preemptible = keys.label("muster.scheduler/preemptible").flag();
  info.admitted_as = keys.annotation(kAdmittedAnnotation).name();
  info.shard_name = keys.label(kShardLabel.text()).name();
  info.max_runtime = max_runtime_of(pod.spec, keys);

  read_dialects(pod, keys, keys.annotation(kMinMembersAnnotation).is("all"), membership, info);
  check_minimums(keys, membership);
  read_gpu_keys(pod.metadata, keys, shape, info);
  keys.fail(std::move(other_problem));
  read_intel_keys(pod, shape, info);
  if (!membership.gang.empty()) info.ordinal = ordinal_of(keys, pod.metadata.name);
  membership.settle_alone(info);
  if (!membership.referrals.empty()) info.membership = std::make_shared<Membership>(std::move(membership));
}

}  // namespace muster::cache
