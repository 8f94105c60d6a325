// RayClusters, which RayJobs and RayServices run on. The head and each worker group are roles.
#pragma once

#include "scheduler/cache/dialect.h"

namespace muster::cache::ray {

inline const ObjectKind kCluster{Name("RayCluster"), Name("rayclusters.ray.io")};
inline const Name kHead{"headgroup"};

struct ClusterSpec {
  struct WorkerGroup {
    std::string name;
    int32_t replicas = 0;
    int32_t min_replicas = 0;
    int32_t max_replicas = INT32_MAX;
    int32_t hosts = 1;
    bool suspend = false;
    wire::PodTemplate pods;

    void fields(auto& f) {
      f("groupName", 0, name);
      f("replicas", 0, replicas);
      f("minReplicas", 0, min_replicas);
      f("maxReplicas", 0, max_replicas);
      f("numOfHosts", 0, hosts);
      f("suspend", 0, suspend);
      f("template", 0, pods);
    }
  };
  struct HeadGroup {
    wire::PodTemplate pods;

    void fields(auto& f) { f("template", 0, pods); }
  };

  HeadGroup head;
  std::vector<WorkerGroup> worker_groups;

  void fields(auto& f) {
    f("headGroupSpec", 0, head);
    f("workerGroupSpecs", 0, worker_groups);
  }
};

inline std::optional<Candidate> candidate(const PodView& view) {
  const KeyValue type = view.keys.label("ray.io/node-type");
  // A RayJob's submitter is neither, and appears only once the cluster is ready.
  if (!type.is("head") && !type.is("worker")) return std::nullopt;
  const Name name = view.keys.label("ray.io/cluster").name();
  if (name.empty()) return std::nullopt;
  const Name role = type.is("head") ? kHead : view.keys.label("ray.io/group").name();
  Candidate gang{.gang = gang_name("raycluster", name),
                 .role = role,
                 .referrals = {view.refer_to(kCluster, name, role)}};
  gang.run = gang.referrals.front().uid;
  return gang;
}

// For the pods of the template `own`.
inline GangSize size_of(const ClusterSpec& spec, const wire::PodTemplate& own) {
  GangSize size;
  const auto add = [&](const Name& role, int32_t pods) {
    if (!role.empty()) size.role_minimums.push_back({role, pods});
    size.min_members = member_count(int64_t{size.min_members} + pods);
  };
  if (spec.head.pods.joins(own)) add(kHead, 1);
  for (const ClusterSpec::WorkerGroup& group : spec.worker_groups) {
    if (group.suspend || !group.pods.joins(own)) continue;
    const int64_t replicas =
        std::min(group.min_replicas > 0 ? group.min_replicas : group.replicas, group.max_replicas);
    add(Name(group.name), member_count(replicas * std::max(group.hosts, 1)));
  }
  size.min_members = std::max(size.min_members, 1);
  return size;
}

inline Declaration decode_cluster(const wire::Object<ClusterSpec>& cluster) {
  const ClusterSpec& spec = cluster.spec;
  Declaration declaration = declaration_of(kCluster, cluster.metadata);
  const wire::PodTemplate& usual =
      spec.worker_groups.empty() ? spec.head.pods : spec.worker_groups.front().pods;
  declaration.terms.size = size_of(spec, usual);
  declaration.parts[kHead] = size_of(spec, spec.head.pods);
  for (const ClusterSpec::WorkerGroup& group : spec.worker_groups) {
    if (group.pods.spec.scheduler_name == usual.spec.scheduler_name) continue;
    declaration.parts[Name(group.name)] = size_of(spec, group.pods);
  }
  return declaration;
}

}  // namespace muster::cache::ray
