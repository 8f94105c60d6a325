// Gangs within their queue's quota go first. Then the queue of the highest priority has the turn, and
// of those the one with the smallest dominant share beyond its quota, for its weight.
#pragma once

#include "framework/plugin.h"

namespace muster {

struct FairShare final : Order {
  std::weak_ordering compare(const Standing& a, const Standing& b) const override {
    if (a.within_quota != b.within_quota) return b.within_quota <=> a.within_quota;
    if (a.queue_priority != b.queue_priority) return b.queue_priority <=> a.queue_priority;
    return std::weak_order(a.weighted_share, b.weighted_share);
  }
};

}  // namespace muster
