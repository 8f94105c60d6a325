// Jobs and StatefulSets, whose pods are a gang only if they or their owner ask for it.
#pragma once

#include "scheduler/cache/dialect.h"
#include "scheduler/cache/dialect_kubernetes.h"

namespace muster::cache::jobs {

inline const ObjectKind kJob{Name("Job"), Name("jobs.batch"), true};
inline const ObjectKind kStatefulSet{Name("StatefulSet"), Name("statefulsets.apps")};
// The parts for a pod whose `min-members` is `all`, and for one where it is a number.
inline const Name kAll{"all"};
inline const Name kNumber{"number"};

struct JobSpec {
  struct Scheduling {
    kubernetes::SchedulingPolicy policy;
    kubernetes::Constraints constraints;

    void fields(auto& f) {
      f("schedulingPolicy", 0, policy);
      f("schedulingConstraints", 0, constraints);
    }
  };

  int32_t parallelism = 1;
  std::optional<int32_t> completions;
  Scheduling scheduling;

  // How many pods it starts with.
  int32_t width() const { return member_count(std::min(parallelism, completions.value_or(parallelism))); }
  void fields(auto& f) {
    f("parallelism", 1, parallelism);
    f("completions", 2, completions);
    f("scheduling", 0, scheduling);
  }
};

struct JobStatus {
  int32_t succeeded = 0;
  std::string failed_indexes;

  void fields(auto& f) {
    f("succeeded", 5, succeeded);
    f("failedIndexes", 10, failed_indexes);
  }
};

struct StatefulSetSpec {
  int32_t replicas = 1;
  std::string pod_management_policy;

  void fields(auto& f) {
    f("replicas", 1, replicas);
    f("podManagementPolicy", 6, pod_management_policy);
  }
};

// The name and UID of a pod's Job, from its reference or else its labels. Either may be empty.
inline std::pair<Name, Name> job_of(const PodView& view) {
  if (const kube::OwnerReference* job = view.owner(kJob)) return {Name(job->name), Name(job->uid)};
  const Keys& keys = view.keys;
  const Name uid =
      keys.label("batch.kubernetes.io/controller-uid").or_else(keys.label("controller-uid")).name();
  const KeyValue name = keys.label("batch.kubernetes.io/job-name");
  // With no prefix and no UID, the label could be anyone's.
  return {(uid.empty() ? name : name.or_else(keys.label("job-name"))).name(), uid};
}

inline std::optional<Candidate> candidate(const PodView& view) {
  const kube::OwnerReference* set = view.owner(kStatefulSet);
  const ObjectKind& kind = set != nullptr ? kStatefulSet : kJob;
  const kube::OwnerReference* owner = view.owner(kind);
  const bool is_controller = owner != nullptr && owner->controller;
  if (!is_controller && !view.info.controller.kind.empty()) return std::nullopt;
  const auto [name, uid] = set != nullptr ? std::pair(Name(set->name), Name(set->uid)) : job_of(view);
  if (name.empty() && uid.empty()) return std::nullopt;
  const KeyValue minimum = view.keys.annotation(kMinMembersAnnotation);
  const Name part = !minimum ? Name() : minimum.is("all") ? kAll : kNumber;
  return Candidate{.gang = gang_name(set != nullptr ? "statefulset" : "job", name.empty() ? uid : name),
                   .run = uid,
                   .referrals = {view.refer_to(kind, name.empty() ? uid_alias(uid) : name, part)},
                   .guesses = name.empty() ? 1U : 0U,
                   .opt_in = true};
}

// The minimum that an owner's own annotations ask for.
inline std::optional<int32_t> asked_minimum(const kube::ObjectMeta& metadata, GangTerms& terms) {
  const Keys keys(metadata, terms.invalid);
  const KeyValue minimum = keys.annotation(kMinMembersAnnotation)
                               .or_else(keys.annotation("kai.scheduler/batch-min-member"))
                               .or_else(keys.annotation("scheduling.volcano.sh/group-min-member"));
  return minimum.is("all") ? INT32_MAX : minimum.count(1);
}

// From a list such as `1,3-5`.
inline int64_t count_indexes(std::string_view list) {
  int64_t count = 0;
  for (const std::string_view range : absl::StrSplit(list, ',', absl::SkipEmpty())) {
    const std::pair<std::string_view, std::string_view> ends = absl::StrSplit(range, '-');
    int32_t first = 0;
    int32_t last = 0;
    const bool is_range = absl::SimpleAtoi(ends.first, &first) && absl::SimpleAtoi(ends.second, &last);
    count += is_range ? int64_t{last} - first + 1 : 1;
  }
  return count;
}

inline Declaration decode_job(const wire::Object<JobSpec, JobStatus>& job) {
  const auto& [metadata, spec, status] = job;
  Declaration declaration = declaration_of(kJob, metadata);
  // The controller makes pods only for the completions that are left. With no `completions`, it makes
  // none after the first success.
  const int64_t left =
      spec.completions ? int64_t{*spec.completions} - status.succeeded - count_indexes(status.failed_indexes)
                       : (status.succeeded > 0 ? 1 : spec.parallelism);
  const auto size = [&](int32_t most) {
    return GangSize{.min_members = std::max(std::min({most, spec.width(), member_count(left)}), 1),
                    .live_only = status.succeeded > 0};
  };
  declaration.parts[kAll] = size(INT32_MAX);

  std::optional<int32_t> asked = asked_minimum(metadata, declaration.terms);
  const auto& gang = spec.scheduling.policy.gang;
  if (!asked && gang) asked = gang->min_count.value_or(INT32_MAX);
  spec.scheduling.constraints.apply_to(declaration.terms);
  if (asked) declaration.terms.size = size(*asked);
  return declaration;
}

inline Declaration decode_stateful_set(const wire::Object<StatefulSetSpec>& set) {
  Declaration declaration = declaration_of(kStatefulSet, set.metadata);
  const auto size = [&](int32_t most) {
    // In order, each pod is made only when the one before is ready.
    if (set.spec.pod_management_policy != "Parallel") return GangSize{.min_members = 1, .alone = true};
    return GangSize{.min_members = std::max(std::min(most, set.spec.replicas), 1)};
  };
  declaration.parts = {{kAll, size(INT32_MAX)}, {kNumber, size(INT32_MAX)}};
  if (const auto asked = asked_minimum(set.metadata, declaration.terms))
    declaration.terms.size = size(*asked);
  return declaration;
}

}  // namespace muster::cache::jobs
