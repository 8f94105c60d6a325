// The selectors of Services and controllers, by which pods are spread by default.
#pragma once

#include <array>
#include <cstdint>
#include <tuple>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "framework/change_kinds.h"
#include "framework/news.h"
#include "framework/pod.h"

namespace muster {

enum class WorkloadKind : uint8_t { kService, kReplicationController, kReplicaSet, kStatefulSet };

struct Workload {
  Name ns;
  Name name;
  Selector pods;  // Empty selects none. A Service's requirements are each `In` one value.
};

// A type for each kind, so that a Replace says which kind it lists.
template <WorkloadKind Kind>
struct WorkloadInfo : Workload {};

using WorkloadChange =
    ChangeOf<WorkloadInfo<WorkloadKind::kService>, WorkloadInfo<WorkloadKind::kReplicationController>,
             WorkloadInfo<WorkloadKind::kReplicaSet>, WorkloadInfo<WorkloadKind::kStatefulSet>>;

class Workloads {
 public:
  void apply(const WorkloadChange& change, News& news);
  std::vector<WorkloadChange> contents() const;

  // Selects the pods that share the pod's controller and all of its Services. Empty if it has neither.
  Selector siblings_of(const PodInfo& pod) const;
  // Announced when a selector comes, goes or changes.
  const Topic& changed() const { return changed_; }

 private:
  using Selectors = absl::flat_hash_map<std::pair<Name, Name>, Selector>;  // By namespace and name.

  // Each returns whether anything changed.
  bool set(WorkloadKind kind, const Workload& workload);
  bool replace(WorkloadKind kind, const std::vector<Workload>& all);

  std::array<Selectors, 4> selectors_;  // By kind.
  // The names of Services, by their namespace and the first label that they select.
  absl::flat_hash_map<std::tuple<Name, Name, Name>, absl::flat_hash_set<Name>> services_by_label_;
  Topic changed_;
};

}  // namespace muster
