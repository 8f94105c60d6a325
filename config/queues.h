// Reads Queue documents, and the SchedulerConfig's fields that concern all queues.
#pragma once

#include <span>
#include <vector>

#include "config/config.h"
#include "config/field.h"

namespace muster {

// A queue, with the place that it was read from.
struct QueueDocument {
  QueueSpec queue;
  Field spec;
};

QueueDocument read_queue(const Field& name, const Field& spec);

// Checks what concerns several documents: that the queues form trees, and name only declared shards.
void check_queues(std::span<const QueueDocument> documents, std::span<const ShardConfig> shards);

// `spec` is a SchedulerConfig's.
SharingPolicy read_sharing(const Field& spec);

}  // namespace muster
