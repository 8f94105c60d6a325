// A pod: what the API server says of it, and where the Cluster has put it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/time/time.h>

#include "framework/labels.h"
#include "framework/load.h"
#include "framework/pod_claims.h"
#include "framework/pod_volumes.h"
#include "framework/pools.h"
#include "framework/relations.h"
#include "framework/shape.h"

namespace muster {

struct Advice;
struct Gang;
struct Membership;
struct Node;
struct Queue;

inline const Name kGangLabel{"muster.scheduler/gang"};
inline const Name kQueueLabel{"muster.scheduler/queue"};
inline const Name kShardLabel{"muster.scheduler/shard"};
inline constexpr std::string_view kMinMembersAnnotation = "muster.scheduler/min-members";
// Written with the Binding, in a queue that is restricted to namespaces: `preemptible in QUEUE`, or the same
// with this prefix.
inline constexpr std::string_view kAdmittedAnnotation = "muster.scheduler/admitted-as";
inline constexpr std::string_view kProtectedIn = "protected in ";

// Why a pod waits: the reason and message of its PodScheduled condition.
struct Wait {
  // Autoscalers add nodes for kUnschedulable, so it is given only when more nodes would help.
  enum class Reason { kUnschedulable, kWaitingForMembers, kWaitingForQueue, kInvalidRequest };

  Reason reason = Reason::kUnschedulable;
  std::string message;
  Name nominated_node;  // Where room is held for the pod, if anywhere.

  bool operator==(const Wait&) const = default;
};

// The API's spelling, such as `Unschedulable`.
std::string_view reason_name(Wait::Reason reason);
std::optional<Wait::Reason> parse_reason(std::string_view text);

struct PodRef {
  Name ns;
  std::string name;
  std::string uid;  // The identity. A pod recreated under the same name is another pod.

  bool operator==(const PodRef&) const = default;
};

// The object that controls a pod. All empty if there is none.
struct Owner {
  Name api_version;
  Name kind;
  Name name;
  Name uid;

  bool operator==(const Owner&) const = default;
};

// The part of a pod that muster's own writes change.
struct PodRevision {
  std::string resource_version;
  std::optional<Wait> condition;  // PodScheduled=False, if its reason is one of muster's.
  Name nominated_node;

  bool operator==(const PodRevision&) const = default;
};

struct RoleMinimum {
  Name role;
  int32_t members = 0;

  bool operator==(const RoleMinimum&) const = default;
};

// Node label keys within one value of which a gang must stay, and had better. Either may be empty.
struct Topology {
  Name required;
  Name preferred;

  bool operator==(const Topology&) const = default;
};

struct PodInfo {
  enum class Phase { kLive, kSucceeded, kFailed };

  PodRef ref;
  PodRevision revision;
  Name scheduler;
  Labels labels;
  std::shared_ptr<const Shape> shape;  // Never null.
  Name bound_node;                     // `spec.nodeName`.
  Relations relations;
  // One for each init container and container, with `:latest` added where there is no tag or digest.
  std::vector<Name> images;
  PodVolumes volumes;
  PodClaims claims;
  Phase phase = Phase::kLive;
  bool terminating = false;
  absl::Time grace_ends;  // If terminating: when it should be gone.
  bool gated = false;
  bool mirror = false;   // A kubelet's static pod, which no eviction removes.
  bool preempts = true;  // False for `preemptionPolicy: Never`.
  int32_t priority = 0;
  absl::Time created;
  absl::Time bound_at = absl::InfiniteFuture();  // If it is bound, and its status says when.
  absl::Duration grace_period;
  std::optional<absl::Duration> max_runtime;  // From its binding, without the grace period.
  Owner controller;

  // What is said of its gang, queue and shard. Empty or 0 where nothing is.
  Name gang_name;
  // Tells apart the runs of a gang that an owner makes again under one name. Where it is set, every
  // Succeeded member counts.
  Name gang_run;
  int32_t min_members = 0;
  Name role;
  std::vector<RoleMinimum> role_minimums;  // Of its own role, or of all the gang's.
  std::optional<int32_t> ordinal;          // Its rank among the members of its role.
  Topology topology;
  Name queue_name;
  bool queue_is_default = false;  // A dialect's default queue, which need not be declared.
  Name queue_if_declared;         // Passed over unless a queue of this name is declared.
  Name shard_name;
  Name admitted_as;  // Its kAdmittedAnnotation.
  bool preemptible = true;
  // Set if other objects have a say in the fields above. The Cluster's Declarations then fill them in.
  std::shared_ptr<const Membership> membership;
  // Why its gang is not known yet, such as a PodGroup that has not been seen.
  std::string undeclared;

  std::vector<GpuId> gpus;            // If it is bound: the devices that it shares, or the one that it keeps.
  bool keeps_gpu = false;             // A reservation pod, if the Cluster finds it in a namespace for those.
  bool has_device_reference = false;  // A container reads kGpuIdsAnnotation.
  bool names_gpu_groups = false;      // It has kGpuGroupsAnnotation.
  bool has_gpu_ids = false;           // It is bound, and its container was given real devices.
  bool placeholder = false;           // The cycle made it up, to hold room for a pod that is to come.
  std::vector<CardGrant> cards;       // If it is bound: its Intel cards.

  // Why muster cannot schedule this pod as written: a malformed key, or a rule that it cannot check.
  std::string invalid;

  bool operator==(const PodInfo&) const = default;
};

// What Reserve plugins chose for a pod beside its node.
struct Reservation {
  std::map<std::string, std::string> annotations;  // Written together with the binding.
  VolumeChoices volumes;
  DeviceChoices devices;
  std::vector<GpuId> gpus;
  bool keeps_gpus = false;  // Each needs a reservation pod.
  std::vector<CardGrant> cards;
  Name bound_by;  // The URL of the extender that binds the pod, if one does.

  Name admitted_as() const {
    const auto terms = annotations.find(std::string(kAdmittedAnnotation));
    return terms != annotations.end() ? Name(terms->second) : Name();
  }
  bool operator==(const Reservation&) const = default;
};

// A DaemonSet's pod or a static one, which never ends and comes back to the same node.
inline bool is_tied_to_node(const PodInfo& pod) {
  return pod.mirror || pod.controller.kind.text() == "DaemonSet";
}

struct Pod : PodInfo {
  // Where the pod holds resources: from the moment it is planned until it is gone or has ended.
  Node* node = nullptr;
  Gang* gang = nullptr;    // Null for another scheduler's pod.
  Queue* queue = nullptr;  // Null if the pod counts toward none.
  Reservation reservation;
  // It still waits, and holds room on `node` that pods being evicted have yet to leave.
  bool nominated = false;
  // It is nominated because its gang has waited long, and the pods in its way leave in their own time.
  bool reserved = false;
  bool overdue = false;  // It has outlived its grace period by so much that nobody counts on its leaving.
  bool spare = false;    // Its gang runs with more members than its minimum.
  // While it waits: the pools that hold every node that could take it, and whether its queue's share
  // should leave it out, because no amount of room would start it.
  Pools home;
  bool futile = false;
  // A reservation pod of muster's: while its device has sharers, and after, when it is about to be deleted.
  bool goes_with_sharers = false;
  bool abandoned = false;
  bool condemned = false;                          // Its eviction has been decided.
  absl::Time spared_until = absl::InfinitePast();  // After an eviction of it was refused.

  // Its share of GPUs in billionths. While it has no node, a share of memory counts as of the largest GPU.
  int64_t gpu_share = 0;

  // What a Plan last said of this pod, while it waits.
  std::shared_ptr<const Wait> reported;
  std::shared_ptr<const Advice> advice;  // Of the extenders that manage it.
  int attempts = 0;
  absl::Time first_attempt;
  int refusals = 0;                               // Of its bindings.
  absl::Time evicts_from = absl::InfinitePast();  // Later after each, or it could evict without end.
  std::vector<Name> failed_on;  // Nodes that gave it no shared GPU. Any other is tried first.

  bool waiting() const {
    return gang != nullptr && bound_node.empty() && (node == nullptr || nominated) && phase == Phase::kLive &&
           !terminating && !gated;
  }
  // Placed by this process, and not yet seen bound.
  bool planned() const { return node != nullptr && bound_node.empty() && !nominated; }
  bool leaving() const { return terminating || condemned || abandoned; }
  bool departing() const { return leaving() && !overdue; }
  PodLoad load() const { return {shape->requests, gpu_share}; }
  const std::vector<GpuId>& held_gpus() const { return reservation.gpus.empty() ? gpus : reservation.gpus; }
  const std::vector<CardGrant>& held_cards() const {
    return reservation.cards.empty() ? cards : reservation.cards;
  }
  // Adds the most that its going could free on its node.
  void add_footprint(Usage& usage, int sign = 1) const {
    usage.add(shape->requests, sign);
    const GpuShare& share = shape->share;
    if (share.devices > 0)
      usage.add(Resources{{kSharedGpu, share.devices}, {kPods, share.kept ? share.devices : 0}}, sign);
  }
};

}  // namespace muster
