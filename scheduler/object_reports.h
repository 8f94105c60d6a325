// What the statuses of muster's own objects should say.
#pragma once

#include <span>
#include <string>

#include "framework/cluster.h"
#include "scheduler/controllers/object_statuses.h"

namespace muster {

// One report for each object, less other schedulers' SchedulerConfigs, with all that the watch alone knows.
ObjectReports begin_reports(const ConfigWatch& watch, std::span<const Name> scheduler_names);

struct ShardOwner {
  std::vector<Name> shards;  // Empty for all.
  std::string lease;
  std::string leader;
};

// Adds the figures, and the faults that show only among all queues. The Cluster must have the same objects.
void finish_reports(const Cluster& cluster, const ShardOwner& owner, ObjectReports& reports);

int refused_in(const ObjectReports& reports, ObjectKind kind);

}  // namespace muster
