// Decodes the selectors of Services, ReplicationControllers, ReplicaSets and StatefulSets.
#pragma once

#include <optional>

#include "scheduler/cache/constraints.h"
#include "scheduler/cache/kinds.h"
#include "scheduler/cache/wire_selectors.h"

namespace muster::wire {

// All four kinds keep their selector under the same field numbers.
template <class Selector>
struct Workload {
  struct Spec {
    Selector selector;

    void fields(auto& f) { f("selector", 2, selector); }
  };

  kube::ObjectMeta metadata;
  Spec spec;

  void fields(auto& f) {
    f("metadata", 1, metadata);
    f("spec", 2, spec);
  }
};

}  // namespace muster::wire

namespace muster::cache {

// `Written` is a map of labels for the core kinds, and a LabelSelector for those of `apps`.
template <WorkloadKind Kind, class Written>
WorkloadInfo<Kind> decode_workload(const wire::Workload<Written>& object) {
  return {{.ns = Name(object.metadata.namespace_name),
           .name = Name(object.metadata.name),
           .pods = selector_of(wire::LabelSelector{object.spec.selector}).value_or(Selector{})}};
}

inline void watch_workloads(Kinds& kinds) {
  using enum WorkloadKind;
  kinds.watch("/api/v1/services", decode_workload<kService, kube::StringMap>);
  kinds.watch("/api/v1/replicationcontrollers", decode_workload<kReplicationController, kube::StringMap>);
  kinds.watch("/apis/apps/v1/replicasets", decode_workload<kReplicaSet, wire::LabelSelector>);
  kinds.watch("/apis/apps/v1/statefulsets", decode_workload<kStatefulSet, wire::LabelSelector>);
}

}  // namespace muster::cache
