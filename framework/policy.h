// What the configuration tells the Cluster: whose pods it schedules, and its queues and shards.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <absl/time/time.h>

#include "framework/extender.h"
#include "framework/labels.h"
#include "framework/resources.h"

namespace muster {

inline const Name kDefaultShard{"default"};

// A part of the cluster for which a queue can have terms of their own.
struct Pool {
  enum class Kind { kShard, kGpuModel };

  Kind kind = Kind::kShard;
  Name name;

  bool operator==(const Pool&) const = default;
};

// The quota and limit hold beside the queue's totals. The weight and priority replace the queue's.
struct PoolTerms {
  Pool pool;
  Resources quota;
  Resources limit;
  std::optional<double> weight;
  std::optional<int32_t> priority;

  bool operator==(const PoolTerms&) const = default;
};

struct QueueSpec {
  Name name;
  Resources quota;  // An amount of 0 is listed, and differs from a resource that is not named.
  Resources limit;
  double weight = 1;
  Name parent;
  int32_t priority = 0;
  std::vector<PoolTerms> pools;

  // These bind the queue's children too.
  std::optional<std::vector<Name>> namespaces;
  bool paused = false;
  std::optional<absl::Duration> max_runtime_cap;
  // A child that is silent on one of these takes its parent's.
  std::optional<absl::Duration> min_runtime;
  std::optional<absl::Duration> default_max_runtime;
  Name user_label;  // Pods with different values of this label take turns.

  bool reclaimable = true;  // False if what it borrows stays its own until the pods end.
  std::string fault;        // What is wrong with the object that it was read from. Its new pods wait.

  bool operator==(const QueueSpec&) const = default;
};

struct ShardSpec {
  Name name;
  Selector nodes;
  std::string fault;  // As for a queue.

  bool operator==(const ShardSpec&) const = default;
};

struct EvictionPolicy {
  // Whose pods a gang of higher priority may evict: those that name muster, any scheduler's, or none.
  enum class Scope { kOwn, kAll, kNone };

  Scope scope = Scope::kOwn;
  // How long a started gang may stay below its minimum before it loses its protection.
  absl::Duration gang_grace_period = absl::Minutes(10);
  std::vector<Name> never_for;  // The scheduler names whose pods evict nobody.
  bool consolidates = false;    // Pods may be moved to make room.

  bool operator==(const EvictionPolicy&) const = default;
};

struct SharingPolicy {
  bool require_declared_queue = false;
  Name gpu_model_label{"nvidia.com/gpu.product"};
  std::optional<absl::Duration> usage_half_life;  // Without one, past use counts for nothing.
  std::optional<absl::Duration> reserve_after;
  int max_reservations = 4;  // How many gangs may hold room at once.
  // How long nothing is reclaimed after a Queue object changes, since the next may be on its way.
  absl::Duration reclaim_delay = absl::Seconds(5);

  bool operator==(const SharingPolicy&) const = default;
};

struct GpuSharingPolicy {
  enum class Mode { kOff, kNumbersOnly, kReservationPods };

  Mode mode = Mode::kOff;
  Name ns{"kube-system"};  // For reservation and stand-in pods.
  std::string image;       // Of those. Empty for muster's own.
  Name runtime_class;
  bool admission = false;
  bool stand_ins = false;

  bool operator==(const GpuSharingPolicy&) const = default;
};

struct Policy {
  std::vector<Name> scheduler_names;
  std::vector<QueueSpec> queues;
  std::vector<ShardSpec> shards;
  EvictionPolicy eviction;
  SharingPolicy sharing;
  GpuSharingPolicy gpu_sharing;
  bool intel_gpus = false;
  std::vector<ExtenderSpec> extenders;

  bool operator==(const Policy&) const = default;
};

}  // namespace muster
