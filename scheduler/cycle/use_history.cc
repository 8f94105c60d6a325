#include "scheduler/cycle/use_history.h"

#include <algorithm>
#include <cmath>

namespace muster {
namespace {

// A queue whose recent use is below this share of every resource is forgotten.
constexpr double kNegligible = 1e-5;

}  // namespace

absl::Time UseHistory::next_sample(const Cluster& cluster) const {
  const std::optional<absl::Duration>& half_life = cluster.policy().sharing.usage_half_life;
  if (!half_life) return recent_.by_queue.empty() ? absl::InfiniteFuture() : absl::InfinitePast();
  return sampled_ + std::clamp(*half_life / 32, absl::Seconds(1), absl::Minutes(1));
}

std::optional<RecentUse> UseHistory::sample(Cluster& cluster, absl::Time now) {
  if (next_sample(cluster) > now) return std::nullopt;
  const std::optional<absl::Duration>& half_life = cluster.policy().sharing.usage_half_life;
  if (!half_life) {
    restore({});
    cluster.set_recent_use({});
    return std::nullopt;
  }

  const double kept =
      std::exp2(-absl::FDivDuration(std::max(now - recent_.at, absl::ZeroDuration()), *half_life));
  for (auto& [name, amounts] : recent_.by_queue) {
    for (const auto& [resource, amount] : Amounts<double>(amounts)) amounts.set(resource, amount * kept);
  }
  if (sampled_ != absl::InfinitePast()) {
    for (const auto& [name, queue] : cluster.queues()) {
      for (const auto& [resource, amount] : queue->surplus()) {
        Amounts<double>& amounts = recent_.by_queue[name];
        amounts.set(resource, amounts[resource] + amount * (1 - kept));
      }
    }
  }
  recent_.at = sampled_ = now;

  const Usage capacity = cluster.capacity();
  std::erase_if(recent_.by_queue, [&](const auto& entry) {
    const Queue* queue = cluster.find_queue(entry.first);
    return (queue == nullptr || queue->used.empty()) && !capacity.empty() &&
           dominant_share(entry.second, capacity) < kNegligible;
  });
  std::map<Name, Amounts<double>> shares;
  for (const auto& [name, amounts] : recent_.by_queue) {
    for (const auto& [resource, amount] : amounts) {
      if (capacity[resource] > 0)
        shares[name].set(resource, amount / static_cast<double>(capacity[resource]));
    }
  }
  cluster.set_recent_use(std::move(shares));
  return recent_;
}

}  // namespace muster
