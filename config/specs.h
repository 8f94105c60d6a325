// Reads the `spec` of a SchedulerConfig and of a SchedulingShard, in a file or in a cluster object.
#pragma once

#include <span>

#include "config/config.h"
#include "config/field.h"

namespace muster {

ShardConfig read_shard(const Field& name, const Field& spec, std::span<const PluginTraits> plugins);

// A Config with only the fields that a SchedulerConfig sets.
Config read_scheduler(const Field& spec, std::span<const PluginTraits> plugins);
// Copies those fields, but keeps the namespace for reservation pods unless `scheduler` names one.
void take_scheduler_settings(Config& config, const Config& scheduler);

}  // namespace muster
