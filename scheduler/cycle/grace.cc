#include "scheduler/cycle/grace.h"

#include <algorithm>

namespace muster {

absl::Time GracePeriods::next_lapse(const Cluster& cluster) const {
  if (running_.empty()) return absl::InfiniteFuture();
  return running_.begin()->first + cluster.policy().eviction.gang_grace_period;
}

void GracePeriods::hear(Cluster& cluster, News& news, absl::Time now) {
  while (next_lapse(cluster) <= now) news.gangs.push_back(running_.extract(running_.begin()).value().second);
  std::ranges::sort(news.gangs);
  news.gangs.erase(std::ranges::unique(news.gangs).begin(), news.gangs.end());
  for (GangId gang : news.gangs) update(cluster, gang, news, now);
}

void GracePeriods::update(Cluster& cluster, GangId id, News& news, absl::Time now) {
  lapsed_.erase(id);
  if (const auto entry = entries_.extract(id)) running_.erase({entry.mapped(), id});
  Gang* gang = cluster.find_gang(id);
  if (gang == nullptr || gang->name.empty()) return;

  // Planned members do not count, or a binding that is always refused would keep restarting the clock.
  const Census census = take_census(*gang);
  const bool lacks_a_role =
      std::ranges::any_of(census.roles, [](const auto& role) { return role.second.surplus() < 0; });
  const bool is_short = census.surplus() > -census.minimum && (census.surplus() < 0 || lacks_a_role);
  cluster.set_spare(*gang, census.minimum > 0 && census.surplus() > 0);
  gang->short_since = is_short ? std::optional(gang->short_since.value_or(now)) : std::nullopt;
  gang->lapsed = is_short && *gang->short_since + cluster.policy().eviction.gang_grace_period <= now;
  if (gang->lapsed) {
    lapsed_.insert(id);
    for (const Pod* pod : gang->members) {
      if (pod->node == nullptr) continue;
      news.freed.push_back(pod->node->id);
      // It yields its room under a limit too.
      for (const Queue* queue = pod->queue; queue != nullptr; queue = queue->above)
        news.announce(queue->changed);
    }
  } else if (is_short) {
    running_.emplace(*gang->short_since, id);
    entries_[id] = *gang->short_since;
  }
}

}  // namespace muster
