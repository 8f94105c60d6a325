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

    void fields(auto& f) {
      f("groupName", 0, name);
      f("replicas", 0, replicas);
      f("minReplicas", 0, min_replicas);
      f("maxReplicas", 0, max_replicas);
      f("numOfHosts", 0, hosts);
      f("suspend", 0, suspend);
    }
  };

  std::vector<WorkerGroup> worker_groups;

  void fields(auto& f) { f("workerGroupSpecs", 0, worker_groups); }
};

inline std::optional<Candidate> candidate(const PodView& view) {
  const KeyValue type = view.keys.label("ray.io/node-type");
  // A RayJob's submitter is neither, and appears only once the cluster is ready.
  if (!type.is("head") && !type.is("worker")) return std::nullopt;
  const Name name = view.keys.label("ray.io/cluster").name();
  if (name.empty()) return std::nullopt;
  Candidate gang{.gang = gang_name("raycluster", name),
                 .role = type.is("head") ? kHead : view.keys.label("ray.io/group").name(),
                 .referrals = {view.refer_to(kCluster, name)}};
  gang.run = gang.referrals.front().uid;
  return gang;
}

inline Declaration decode_cluster(const wire::Object<ClusterSpec>& cluster) {
  Declaration declaration = declaration_of(kCluster, cluster.metadata);
  GangSize& size = declaration.terms.size = {.min_members = 1, .role_minimums = {{kHead, 1}}};
  for (const ClusterSpec::WorkerGroup& group : cluster.spec.worker_groups) {
    if (group.suspend) continue;
    const int64_t replicas =
        std::min(group.min_replicas > 0 ? group.min_replicas : group.replicas, group.max_replicas);
    const int32_t pods = member_count(replicas * std::max(group.hosts, 1));
    size.role_minimums.push_back({Name(group.name), pods});
    size.min_members = member_count(int64_t{size.min_members} + pods);
  }
  return declaration;
}

}  // namespace muster::cache::ray
