// A queue, what it uses, and how it stands against its quota and its fair share.
#pragma once

#include "framework/news.h"
#include "framework/policy.h"
#include "framework/resources.h"

namespace muster {

struct Queue : QueueSpec {
  // False for one that exists only because pods name it, or because it is their namespace's own.
  bool declared = false;
  Usage used;    // By its pods that are on nodes.
  int pods = 0;  // On nodes or not.
  Topic changed;

  // Whether `ask`, on top of what is used, would pass the quota. GPUs that a quota omits count as 0.
  bool exceeds_quota(const Usage& ask) const;
  // Whether `ask` includes something that the quota names, and does not exceed it.
  bool within_quota(const Usage& ask) const;

  // The largest share of any resource in `capacity` that the queue uses beyond its quota, divided by
  // its weight. Infinite for a weight of 0.
  double weighted_share(const Usage& capacity) const;
};

}  // namespace muster
