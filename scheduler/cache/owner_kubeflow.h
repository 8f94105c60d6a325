// Kubeflow's PyTorchJob, TFJob and MPIJob.
#pragma once

#include <map>

#include "scheduler/cache/dialect.h"
#include "scheduler/kube/json.h"

namespace muster::cache::kubeflow {

inline const ObjectKind kPyTorchJob{Name("PyTorchJob"), Name("pytorchjobs.kubeflow.org")};
inline const ObjectKind kTfJob{Name("TFJob"), Name("tfjobs.kubeflow.org")};
inline const ObjectKind kMpiJob{Name("MPIJob"), Name("mpijobs.kubeflow.org")};
inline const Name kLauncher{"launcher"};

// Any of the three.
struct JobSpec {
  struct Replicas {
    int32_t count = 1;
    wire::PodTemplate pods;

    void fields(auto& f) {
      f("replicas", 0, count);
      f("template", 0, pods);
    }
  };
  struct Scheduling {
    int32_t min_available = 0;
    std::string queue;

    void fields(auto& f) {
      f("minAvailable", 0, min_available);
      f("queue", 0, queue);
    }
  };
  struct RunPolicy {
    Scheduling scheduling;

    void fields(auto& f) { f("schedulingPolicy", 0, scheduling); }
  };
  struct ElasticPolicy {
    int32_t min_replicas = 0;

    void fields(auto& f) { f("minReplicas", 0, min_replicas); }
  };

  std::map<std::string, Replicas> replicas;
  RunPolicy run_policy;
  ElasticPolicy elastic_policy;
  std::string launcher_creation_policy;

  void fields(auto& f) {
    f("pytorchReplicaSpecs", 0, replicas);
    f("tfReplicaSpecs", 0, replicas);
    f("mpiReplicaSpecs", 0, replicas);
    f("runPolicy", 0, run_policy);
    f("elasticPolicy", 0, elastic_policy);
    f("launcherCreationPolicy", 0, launcher_creation_policy);
  }
};

// From `N`, or `min:max` for an elastic job. 0 if the pod does not say.
inline int32_t torch_nodes(const PodView& view) {
  const std::string_view nodes = view.variable("PET_NNODES");
  int32_t least = 0;
  return absl::SimpleAtoi(nodes.substr(0, nodes.find(':')), &least) ? member_count(least) : 0;
}

// A job with dynamic workers has no `cluster`, and gives 0.
inline int32_t tensorflow_hosts(const PodView& view) {
  const kube::Json config = kube::Json::parse(view.variable("TF_CONFIG")).value_or(nullptr);
  int64_t count = 0;
  for (const auto& [type, hosts] : config["cluster"].members()) count += std::ssize(hosts.items());
  return member_count(count);
}

// Null if the pod does not tell.
inline const ObjectKind* kind_of(const PodView& view, const Name& role) {
  for (const ObjectKind* kind : {&kPyTorchJob, &kTfJob, &kMpiJob}) {
    if (view.owner(*kind) != nullptr) return kind;
  }
  // An MPIJob's launcher belongs to a Job, so the labels have to tell.
  const std::string_view maker = view.keys.label("training.kubeflow.org/operator-name").text();
  if (maker.starts_with("mpi") || (role == kLauncher && !view.info.controller.kind.empty())) return &kMpiJob;
  if (maker.starts_with("pytorch") || !view.variable("PET_NNODES").empty()) return &kPyTorchJob;
  if (maker.starts_with("tf") || !view.variable("TF_CONFIG").empty()) return &kTfJob;
  return nullptr;
}

inline std::optional<Candidate> candidate(const PodView& view) {
  const Name name = view.keys.label(wire::kTrainingJobLabel).name();
  if (name.empty()) return std::nullopt;
  const KeyValue type = view.keys.label("training.kubeflow.org/replica-type");
  const KeyValue job_role = view.keys.label("training.kubeflow.org/job-role");
  Candidate gang{.role = Name(absl::AsciiStrToLower(type.or_else(job_role).text()))};
  const auto refer_to = [&](const ObjectKind& kind) {
    gang.referrals.push_back(view.refer_to(kind, name, gang.role));
    gang.referrals.back().gives_run = true;
  };
  const ObjectKind* kind = kind_of(view, gang.role);
  if (kind == nullptr) {
    // Whichever of the three is found names the gang. Only MPI's operator writes these roles.
    const bool likely_mpi = job_role.is("launcher") || job_role.is("worker");
    gang.gang = gang_name(job_role && !type ? "mpijob" : "kubeflow", name);
    for (const ObjectKind* guess : {&kMpiJob, &kPyTorchJob, &kTfJob}) refer_to(*guess);
    gang.guesses = gang.referrals.size();
    gang.awaits_owner = likely_mpi;
    return gang;
  }
  gang.gang = gang_name(absl::AsciiStrToLower(kind->kind.text()), name);
  refer_to(*kind);
  // An MPIJob's launcher does not know the UID, and all members must agree.
  if (kind != &kMpiJob) gang.run = gang.referrals.front().uid;
  if (kind == &kPyTorchJob) gang.min_members = torch_nodes(view);
  if (kind == &kTfJob) gang.min_members = tensorflow_hosts(view);
  return gang;
}

template <const ObjectKind& Kind>
Declaration decode_job(const wire::Object<JobSpec>& job) {
  const JobSpec& spec = job.spec;
  Declaration declaration = declaration_of(Kind, job.metadata);
  const JobSpec::Scheduling& scheduling = spec.run_policy.scheduling;
  if (!scheduling.queue.empty())
    declaration.terms.fill_from({.queue = dialect_queue(scheduling.queue, "default")});

  const int32_t asked =
      scheduling.min_available > 0 ? scheduling.min_available : spec.elastic_policy.min_replicas;
  const auto size = [&](bool with_launcher, const wire::PodTemplate* own) {
    GangSize size;
    int64_t total = 0;
    for (const auto& [type, replicas] : spec.replicas) {
      const Name role(absl::AsciiStrToLower(type));
      if (replicas.count <= 0 || (role == kLauncher && !with_launcher)) continue;
      if (own != nullptr && !replicas.pods.joins(*own)) continue;
      total += replicas.count;
      // Workers are of no use without these.
      if (role == kLauncher || role.text() == "master" || role.text() == "chief") {
        size.role_minimums.push_back({role, 1});
      }
    }
    size.min_members = std::max(asked > 0 && asked < total ? asked : member_count(total), 1);
    if (size.min_members >= total) size.role_minimums.clear();
    return size;
  };
  const bool launcher_at_once = spec.launcher_creation_policy != "WaitForWorkersReady";
  declaration.terms.size = size(launcher_at_once, nullptr);
  for (const auto& [type, replicas] : spec.replicas) {
    const Name role(absl::AsciiStrToLower(type));
    declaration.parts[role] = size(launcher_at_once || role == kLauncher, &replicas.pods);
  }
  return declaration;
}

}  // namespace muster::cache::kubeflow
