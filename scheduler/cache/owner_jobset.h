// JobSets, and the TrainJobs that run as one.
#pragma once

#include <map>

#include <absl/strings/strip.h>

#include "scheduler/cache/dialect.h"
#include "scheduler/cache/owner_jobs.h"
#include "scheduler/cache/owner_kubeflow.h"

namespace muster::cache::jobset {

inline const ObjectKind kJobSet{Name("JobSet"), Name("jobsets.jobset.x-k8s.io"), true};
inline const ObjectKind kTrainJob{Name("TrainJob"), Name("trainjobs.trainer.kubeflow.org")};

struct ReplicatedJob {
  struct Spec : jobs::JobSpec {
    wire::PodTemplate pods;

    void fields(auto& f) {
      jobs::JobSpec::fields(f);
      f("template", 0, pods);
    }
  };

  std::string name;
  int32_t replicas = 1;
  wire::Object<Spec> job;
  std::vector<wire::Present> depends_on;

  void fields(auto& f) {
    f("name", 0, name);
    f("replicas", 0, replicas);
    f("template", 0, job);
    f("dependsOn", 0, depends_on);
  }
};

struct JobSetSpec {
  struct StartupPolicy {
    std::string order;

    void fields(auto& f) { f("startupPolicyOrder", 0, order); }
  };

  std::vector<ReplicatedJob> replicated_jobs;
  StartupPolicy startup_policy;

  void fields(auto& f) {
    f("replicatedJobs", 0, replicated_jobs);
    f("startupPolicy", 0, startup_policy);
  }
};

// Whether a Job's other pods are refused until its first, the leader, is bound.
inline bool leaders_go_first(const kube::ObjectMeta& metadata) {
  return metadata.annotations.contains("alpha.jobset.sigs.k8s.io/exclusive-topology") &&
         !metadata.annotations.contains("alpha.jobset.sigs.k8s.io/node-selector");
}

// The part for the pods of a replicated job that exist only once its leaders are bound, if any do.
inline Name followers_of(std::string_view job) { return Name(absl::StrCat(job, "/followers")); }

// Empty if the pod does not tell it. A JobSet names its Jobs `NAME-REPLICATEDJOB-INDEX`.
inline Name name_of(const PodView& view, const Name& replicated_job) {
  if (Name name = view.keys.label(wire::kJobSetLabel).name(); !name.empty()) return name;
  const Name job = jobs::job_of(view).first;
  std::string_view name = job.text().substr(0, job.text().rfind('-'));
  return absl::ConsumeSuffix(&name, absl::StrCat("-", replicated_job)) ? Name(name) : Name();
}

inline std::optional<Candidate> candidate(const PodView& view) {
  const Keys& keys = view.keys;
  const Name uid = keys.label(wire::kJobSetUidLabel).name();
  const bool labelled = !keys.label(wire::kJobSetLabel).text().empty();
  if (!labelled && uid.empty()) return std::nullopt;
  const Name job = keys.label("jobset.sigs.k8s.io/replicatedjob-name").name();
  const KeyValue index = keys.either("batch.kubernetes.io/job-completion-index");
  const bool follower = index && !index.is("0") && leaders_go_first(view.pod.metadata);
  const Name name = name_of(view, job);
  const Name part = follower ? followers_of(job.text()) : job;
  Candidate gang{
      .gang = gang_name("jobset", name.empty() ? uid : name),
      .run = Name(absl::StrCat(uid.text(), "/", keys.label("jobset.sigs.k8s.io/restart-attempt").text())),
      .role = job,
      .min_members = kubeflow::torch_nodes(view)};
  if (!name.empty()) gang.referrals.push_back(view.refer_to(kJobSet, name, part));
  if (!labelled) {
    gang.referrals.push_back(view.refer_to(kJobSet, uid_alias(uid), part));
    gang.guesses = gang.referrals.size();
  }
  // A TrainJob has its JobSet's name, and can name the queue.
  if (!name.empty()) gang.referrals.push_back(view.refer_to(kTrainJob, name));
  if (gang.min_members > 0 && !follower && leaders_go_first(view.pod.metadata)) gang.min_members = 1;
  // The variable counts one replicated job's pods.
  gang.subgang = job;
  return gang;
}

inline Declaration decode_job_set(const wire::Object<JobSetSpec>& set) {
  const std::vector<ReplicatedJob>& all = set.spec.replicated_jobs;
  Declaration declaration = declaration_of(kJobSet, set.metadata);
  const int32_t most = jobs::asked_minimum(set.metadata, declaration.terms).value_or(INT32_MAX);
  const bool in_turn = set.spec.startup_policy.order == "InOrder" ||
                       std::ranges::any_of(all, [](const auto& job) { return !job.depends_on.empty(); });

  struct Count {
    int64_t at_first = 0;
    int64_t in_all = 0;
  };
  const auto count = [&](const ReplicatedJob& job) {
    const int64_t pods = member_count(int64_t{member_count(job.replicas)} * job.job.spec.width());
    const bool leaders_only = leaders_go_first(set.metadata) || leaders_go_first(job.job.metadata);
    return Count{leaders_only ? std::min<int64_t>(member_count(job.replicas), pods) : pods, pods};
  };
  std::map<std::string_view, Count> totals;  // By scheduler.
  const auto total = [&](const wire::PodTemplate& own) {
    const auto [sum, is_new] = totals.try_emplace(own.spec.scheduler_name);
    if (!is_new) return sum->second;
    for (const ReplicatedJob& job : all) {
      if (!job.job.spec.pods.joins(own)) continue;
      sum->second.at_first += count(job).at_first;
      sum->second.in_all += count(job).in_all;
    }
    return sum->second;
  };
  for (const ReplicatedJob& job : all) {
    const auto size = [&](int64_t pods) {
      return GangSize{.min_members = std::max(std::min(most, member_count(pods)), 1),
                      .subgang = in_turn ? Name(job.name) : Name()};
    };
    const Count gang = in_turn ? count(job) : total(job.job.spec.pods);
    declaration.parts[Name(job.name)] = size(gang.at_first);
    declaration.parts[followers_of(job.name)] = size(gang.in_all);
  }
  return declaration;
}

inline Declaration decode_train_job(const wire::Object<wire::Present>& job) {
  return declaration_of(kTrainJob, job.metadata);
}

}  // namespace muster::cache::jobset
