#include "framework/queue.h"

#include <limits>

namespace muster {

bool Queue::exceeds_quota(const Usage& ask) const {
  return std::ranges::any_of(ask, [&](const Usage::Entry& entry) {
    const auto& [resource, amount] = entry;
    const bool bounded = quota.lists(resource) || std::ranges::contains(kGpuResources, resource);
    return bounded && used[resource] + amount > quota[resource];
  });
}

bool Queue::within_quota(const Usage& ask) const {
  return std::ranges::any_of(ask, [&](const Usage::Entry& entry) { return quota.lists(entry.first); }) &&
         !exceeds_quota(ask);
}

double Queue::weighted_share(const Usage& capacity) const {
  if (weight <= 0) return std::numeric_limits<double>::infinity();
  // A quota of GPUs also covers the cpu and memory that run beside them, in the same proportion.
  double covered = 1;
  bool uses_quota = false;
  for (const auto& [resource, amount] : quota) {
    if (used[resource] <= 0) continue;
    uses_quota = true;
    covered = std::min(covered, static_cast<double>(amount) / static_cast<double>(used[resource]));
  }
  double share = 0;
  for (const auto& [resource, amount] : used) {
    if (resource == kPods || capacity[resource] <= 0) continue;
    const double surplus = quota.lists(resource)
                               ? static_cast<double>(amount - quota[resource])
                               : static_cast<double>(amount) * (uses_quota ? 1 - covered : 1);
    share = std::max(share, surplus / static_cast<double>(capacity[resource]));
  }
  return share / weight;
}

}  // namespace muster
