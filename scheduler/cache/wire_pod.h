// The API's Pod, as far as muster reads it. See scheduler/kube/wire.h.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/cache/wire_pod_claims.h"
#include "scheduler/cache/wire_pod_sharing.h"
#include "scheduler/cache/wire_pod_volumes.h"
#include "scheduler/cache/wire_selectors.h"
#include "scheduler/kube/wire.h"

namespace muster::wire {

using ResourceList = std::map<std::string, kube::QuantityText>;

// Limits are left out: the server has copied them into any missing request.
struct ResourceRequirements {
  ResourceList requests;

  void fields(auto& f) { f("requests", 2, requests); }
};

struct ContainerPort {
  int32_t host_port = 0;
  std::string protocol;
  std::string host_ip;

  void fields(auto& f) {
    f("hostPort", 2, host_port);
    f("protocol", 4, protocol);
    f("hostIP", 5, host_ip);
  }
};

struct Container {
  std::string name;
  std::string image;
  ResourceRequirements resources;
  std::string restart_policy;
  std::vector<ContainerPort> ports;

  // For an init container: it runs beside the others for the pod's whole life.
  bool is_sidecar() const { return restart_policy == "Always"; }

  void fields(auto& f) {
    f("name", 1, name);
    f("image", 2, image);
    f("resources", 8, resources);
    f("restartPolicy", 24, restart_policy);
    f("ports", 6, ports);
  }
};

struct Toleration {
  std::string key;
  std::string op;
  std::string value;
  std::string effect;

  void fields(auto& f) {
    f("key", 1, key);
    f("operator", 2, op);
    f("value", 3, value);
    f("effect", 4, effect);
  }
};

struct WorkloadReference {
  std::string name;
  std::string pod_group;
  std::string replica_key;

  void fields(auto& f) {
    f("name", 1, name);
    f("podGroup", 2, pod_group);
    f("podGroupReplicaKey", 3, replica_key);
  }
};

struct SchedulingGroup {
  std::string pod_group_name;

  void fields(auto& f) { f("podGroupName", 1, pod_group_name); }
};

struct PodSpec {
  std::string node_name;
  std::string scheduler_name;
  std::vector<Container> containers;
  std::vector<Container> init_containers;
  ResourceRequirements resources;
  ResourceList overhead;
  int32_t priority = 0;
  std::string preemption_policy;
  int64_t termination_grace_period_seconds = 30;
  std::optional<int64_t> active_deadline_seconds;
  kube::StringMap node_selector;
  Affinity affinity;
  std::vector<Toleration> tolerations;
  std::vector<TopologySpreadConstraint> topology_spread_constraints;
  std::string runtime_class_name;
  std::vector<Present> scheduling_gates;
  std::vector<Volume> volumes;
  std::vector<PodResourceClaim> resource_claims;
  WorkloadReference workload_ref;    // Kubernetes 1.35.
  SchedulingGroup scheduling_group;  // From 1.36.

  // Reading stops at an error, so what a bound pod holds comes first.
  void fields(auto& f) {
    f("nodeName", 10, node_name);
    f("schedulerName", 19, scheduler_name);
    f("containers", 2, containers);
    f("initContainers", 20, init_containers);
    f("resources", 40, resources);
    f("overhead", 32, overhead);
    f("priority", 25, priority);
    f("preemptionPolicy", 31, preemption_policy);
    f("terminationGracePeriodSeconds", 4, termination_grace_period_seconds);
    f("activeDeadlineSeconds", 5, active_deadline_seconds);
    f("nodeSelector", 7, node_selector);
    f("affinity", 18, affinity);
    f("tolerations", 22, tolerations);
    f("topologySpreadConstraints", 33, topology_spread_constraints);
    f("runtimeClassName", 29, runtime_class_name);
    f("schedulingGates", 38, scheduling_gates);
    f("volumes", 1, volumes);
    f("resourceClaims", 39, resource_claims);
    f("workloadRef", 42, workload_ref);
    f("schedulingGroup", 43, scheduling_group);
  }
};

struct PodCondition {
  std::string type;
  std::string status;
  std::string reason;
  std::string message;
  std::optional<absl::Time> last_transition_time;

  void fields(auto& f) {
    f("type", 1, type);
    f("status", 2, status);
    f("reason", 5, reason);
    f("message", 6, message);
    f("lastTransitionTime", 4, last_transition_time);
  }
};

struct ContainerStatus {
  std::string name;
  ResourceList allocated_resources;
  std::optional<ResourceRequirements> resources;

  void fields(auto& f) {
    f("name", 1, name);
    f("allocatedResources", 10, allocated_resources);
    f("resources", 11, resources);
  }
};

struct PodStatus {
  std::string phase;
  std::string nominated_node_name;
  std::vector<PodCondition> conditions;
  std::vector<ContainerStatus> container_statuses;
  std::vector<ContainerStatus> init_container_statuses;
  std::vector<PodResourceClaimStatus> resource_claim_statuses;
  std::optional<absl::Time> start_time;

  void fields(auto& f) {
    f("phase", 1, phase);
    f("nominatedNodeName", 11, nominated_node_name);
    f("conditions", 2, conditions);
    f("containerStatuses", 8, container_statuses);
    f("initContainerStatuses", 10, init_container_statuses);
    f("resourceClaimStatuses", 15, resource_claim_statuses);
    f("startTime", 7, start_time);
  }
};

inline const std::string kTrainingJobLabel = "training.kubeflow.org/job-name";
inline const std::string kJobSetLabel = "jobset.sigs.k8s.io/jobset-name";
inline const std::string kJobSetUidLabel = "jobset.sigs.k8s.io/jobset-uid";

// Only the values that tell a training job's size are kept: others may be secrets.
struct TrainingVariable {
  std::string name;
  std::string value;

  void fields(auto& f) {
    f("name", 1, name);
    if (name == "PET_NNODES" || name == "TF_CONFIG") f("value", 2, value);
  }
};

// A second reading of the spec, which other pods are spared.
struct TrainingSpec {
  struct Container {
    std::vector<TrainingVariable> env;

    void fields(auto& f) { f("env", 7, env); }
  };

  std::vector<Container> containers;

  void fields(auto& f) { f("containers", 2, containers); }
};

struct Pod {
  kube::ObjectMeta metadata;
  PodSpec spec;
  PodStatus status;
  TrainingSpec training;
  SharingSpec sharing;

  void fields(auto& f) {
    f("metadata", 1, metadata);
    f("spec", 2, spec);
    f("status", 3, status);
    if (metadata.labels.contains(kTrainingJobLabel) || metadata.labels.contains(kJobSetLabel) ||
        metadata.labels.contains(kJobSetUidLabel)) {
      f("spec", 2, training);
    }
    if (asks_for_share(metadata)) f("spec", 2, sharing);
  }
};

}  // namespace muster::wire
