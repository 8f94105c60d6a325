// What the configuration tells the Cluster: whose pods it schedules, and its queues and shards.
#pragma once

#include <vector>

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

struct Policy {
  std::vector<Name> scheduler_names;
  std::vector<QueueSpec> queues;
  std::vector<ShardSpec> shards;

  bool operator==(const Policy&) const = default;
};

}  // namespace muster
