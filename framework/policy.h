// What the configuration tells the Cluster: whose pods it schedules, and its queues and shards.
#pragma once

#include <vector>

#include <absl/time/time.h>

#include "framework/labels.h"
#include "framework/resources.h"

namespace muster {

inline const Name kDefaultShard{"default"};

struct QueueSpec {
  Name name;
  Resources quota;  // An amount of 0 is listed, and differs from a resource that is not named.
  Resources limit;
  double weight = 1;

  bool operator==(const QueueSpec&) const = default;
};

struct ShardSpec {
  Name name;
  Selector nodes;

  bool operator==(const ShardSpec&) const = default;
};

struct EvictionPolicy {
  // Whose pods a gang of higher priority may evict: those that name muster, any scheduler's, or none.
  enum class Scope { kOwn, kAll, kNone };

  Scope scope = Scope::kOwn;
  // How long a started gang may stay below its minimum before it loses its protection.
  absl::Duration gang_grace_period = absl::Minutes(10);
  std::vector<Name> never_for;  // The scheduler names whose pods evict nobody.

  bool operator==(const EvictionPolicy&) const = default;
};

struct Policy {
  std::vector<Name> scheduler_names;
  std::vector<QueueSpec> queues;
  std::vector<ShardSpec> shards;
  EvictionPolicy eviction;

  bool operator==(const Policy&) const = default;
};

}  // namespace muster
