// How much of the GPUs in use a quota covers, and so how much is borrowed.
#pragma once

#include <span>

#include "framework/queue_tree.h"

namespace muster {

// GPUs of one resource that a queue's own pods hold, on nodes that lie in the same pools.
struct GpuHolding {
  Name queue;
  Name resource;
  Pools where;
  double gpus = 0;
  double covered = 0;  // The part within some quota.
};

// Fills in `covered`. From the bottom of the tree up, what is left of each queue's quotas is shared among
// the holdings at or below it, in proportion to what each still has uncovered.
void cover_by_quotas(const QueueTree& queues, std::span<GpuHolding> holdings);

}  // namespace muster
