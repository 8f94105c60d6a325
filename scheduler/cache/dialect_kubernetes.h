// Kubernetes' own gangs: the Workload of 1.35, and the PodGroup of later releases.
#pragma once

#include "scheduler/cache/dialect.h"
#include "scheduler/kube/json.h"

namespace muster::cache::kubernetes {

inline const ObjectKind kWorkload{Name("Workload"), Name("workloads.scheduling.k8s.io")};
inline const ObjectKind kPodGroup{Name("PodGroup"), Name("podgroups.scheduling.k8s.io")};

// With no `gang`, the policy is `basic`.
struct SchedulingPolicy {
  struct Gang {
    std::optional<int32_t> min_count;

    void fields(auto& f) { f("minCount", 0, min_count); }
  };

  std::optional<Gang> gang;

  GangSize size() const {
    return {.min_members = gang ? std::max(gang->min_count.value_or(1), 1) : 1, .alone = !gang};
  }
  void fields(auto& f) { f("gang", 0, gang); }
};

struct Constraints {
  struct Level {
    std::string key;

    void fields(auto& f) { f("key", 0, key); }
  };

  std::vector<Level> topology;

  void apply_to(GangTerms& terms) const {
    if (!topology.empty()) terms.topology.required = Name(topology.front().key);
    if (topology.size() > 1) terms.invalid = unsupported("more than one topology key", "keep the narrowest");
  }
  void fields(auto& f) { f("topology", 0, topology); }
};

struct WorkloadSpec {
  struct Group {
    std::string name;
    SchedulingPolicy policy;

    void fields(auto& f) {
      f("name", 0, name);
      f("policy", 0, policy);
    }
  };

  std::vector<Group> pod_groups;

  void fields(auto& f) { f("podGroups", 0, pod_groups); }
};

struct PodGroupSpec {
  SchedulingPolicy policy;
  Constraints constraints;
  kube::Json disruption_mode;  // A string in v1alpha2, and an object after that.
  std::vector<wire::Present> resource_claims;
  std::string parent;

  void fields(auto& f) {
    f("schedulingPolicy", 0, policy);
    f("schedulingConstraints", 0, constraints);
    f("disruptionMode", 0, disruption_mode);
    f("resourceClaims", 0, resource_claims);
    f("parentCompositePodGroupName", 0, parent);
  }
};

inline std::optional<Candidate> candidate(const PodView& view) {
  const wire::PodSpec& spec = view.pod.spec;
  if (const Name name(spec.scheduling_group.pod_group_name); !name.empty()) {
    return Candidate{.gang = gang_name("podgroup", name), .referrals = {view.refer_to(kPodGroup, name)}};
  }
  const wire::WorkloadReference& workload = spec.workload_ref;
  if (workload.name.empty()) return std::nullopt;
  return Candidate{.gang = Name(absl::StrCat("workload/", workload.name, "/", workload.pod_group,
                                             workload.replica_key.empty() ? "" : "/", workload.replica_key)),
                   .referrals = {view.refer_to(kWorkload, Name(workload.name), Name(workload.pod_group))}};
}

inline Declaration decode_workload(const wire::Object<WorkloadSpec>& workload) {
  Declaration declaration = declaration_of(kWorkload, workload.metadata);
  for (const auto& group : workload.spec.pod_groups)
    declaration.parts[Name(group.name)] = group.policy.size();
  declaration.unknown_part = absl::StrCat("Workload ", in_quotes(workload.metadata.name),
                                          " has no pod group of the name in spec.workloadRef.podGroup");
  return declaration;
}

inline Declaration decode_pod_group(const wire::Object<PodGroupSpec>& group) {
  const PodGroupSpec& spec = group.spec;
  Declaration declaration = declaration_of(kPodGroup, group.metadata);
  GangTerms& terms = declaration.terms;
  terms.size = spec.policy.size();
  spec.constraints.apply_to(terms);
  // Pods that need not start together may still have to share a domain.
  if (terms.topology != Topology{}) terms.size.alone = false;

  const bool evicted_whole =
      spec.disruption_mode.as_string() == "PodGroup" || !spec.disruption_mode["all"].is_null();
  if (evicted_whole && !spec.policy.gang) {
    terms.invalid = unsupported("disrupting all pods of a basic group together", "use the gang policy");
  } else if (!spec.resource_claims.empty()) {
    terms.invalid = unsupported("spec.resourceClaims", "name a ResourceClaim in each pod");
  } else if (!spec.parent.empty()) {
    terms.invalid = unsupported("spec.parentCompositePodGroupName", "make the pods one gang with roles");
  }
  return declaration;
}

}  // namespace muster::cache::kubernetes
