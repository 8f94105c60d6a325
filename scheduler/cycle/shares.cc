#include "scheduler/cycle/shares.h"

#include <algorithm>
#include <map>
#include <ranges>

namespace muster {
namespace {

// One of those among whom an amount is divided.
struct Claimant {
  double floor = 0;
  double ceiling = 0;
  double weight = 1;
  int32_t priority = 0;
  double head_start = 0;  // Recent use, which counts as if it had been given already.
  double share = 0;
};

// Raises all claimants together, each at the rate of its weight. Returns what none of them wants.
double fill(const std::vector<Claimant*>& tier, double amount) {
  auto rate = [](const Claimant* claimant) { return claimant->weight > 0 ? claimant->weight : 1; };
  double wanted = 0;
  std::vector<std::pair<double, double>> bends;  // A level, and how the sum's slope changes there.
  for (const Claimant* claimant : tier) {
    const double room = claimant->ceiling - claimant->floor;
    wanted += room;
    bends.emplace_back(claimant->head_start / rate(claimant), rate(claimant));
    bends.emplace_back((claimant->head_start + room) / rate(claimant), -rate(claimant));
  }
  if (wanted <= amount) {
    for (Claimant* claimant : tier) claimant->share = claimant->ceiling;
    return amount - wanted;
  }
  std::ranges::sort(bends);
  double level = 0;
  double slope = 0;
  for (const auto& [at, change] : bends) {
    if (slope > 0 && slope * (at - level) >= amount) {
      level += amount / slope;
      break;
    }
    amount -= slope * (at - level);
    level = at;
    slope += change;
  }
  for (Claimant* claimant : tier) {
    claimant->share +=
        std::clamp(level * rate(claimant) - claimant->head_start, 0.0, claimant->ceiling - claimant->floor);
  }
  return 0;
}

void share_out(const std::vector<Claimant*>& claimants, double amount) {
  // A weight of 0 comes after all others, whatever the priorities.
  std::map<std::pair<bool, int32_t>, std::vector<Claimant*>, std::greater<>> tiers;
  for (Claimant* claimant : claimants) {
    claimant->share = claimant->floor;
    amount -= claimant->floor;
    if (claimant->ceiling > claimant->floor)
      tiers[{claimant->weight > 0, claimant->priority}].push_back(claimant);
  }
  for (const auto& [rank, tier] : tiers) {
    if (amount > 0) amount = fill(tier, amount);
  }
}

// How much of a quota or limit is for the pool: its own, and what other pools leave of the total.
std::optional<double> bound_in(const Queue& queue, PoolId pool, const Name& resource, const Resources& total,
                               const Resources& of_pool) {
  std::optional<Exact> bound;
  if (total.lists(resource))
    bound = std::max<Exact>(total[resource] - (queue.kept(resource) - queue.books(pool).kept(resource)), 0);
  if (of_pool.lists(resource)) bound = std::min<Exact>(bound.value_or(of_pool[resource]), of_pool[resource]);
  return bound.transform([](Exact amount) { return static_cast<double>(amount); });
}

// Over the whole cluster, a queue that has quotas only for pools is sure of the largest of them.
double quota_for(const Queue& queue, PoolId pool, const Name& resource) {
  if (const auto quota = bound_in(queue, pool, resource, queue.quota, queue.quota_in(pool))) return *quota;
  int64_t largest = 0;
  for (const PoolTerms& terms : queue.pools) largest = std::max(largest, terms.quota[resource]);
  return pool == kWholeCluster ? static_cast<double>(largest) : 0;
}

}  // namespace

Exact kept_by_own_pods(const Queue& queue, PoolId pool, const Name& resource) {
  Exact kept = queue.books(pool).kept(resource);
  for (const Queue* child : queue.below) kept -= child->books(pool).kept(resource);
  return kept;
}

Shares::Shares(const Cluster& cluster, PoolId pool) {
  std::vector<const Queue*> top_down;
  for (const auto& [name, queue] : cluster.queues()) {
    if (!queue->declared) top_down.push_back(queue.get());
    shares_[queue.get()];
  }
  std::ranges::sort(top_down, {}, &Queue::name);
  top_down.append_range(cluster.queue_tree().declared());
  const Books& outside = cluster.queue_tree().outsiders().books(pool);
  for (const auto& [resource, capacity] : cluster.capacity(pool)) {
    auto asks = [&](const Queue* queue) { return queue->books(pool).demand(resource) > 0; };
    if (resource == kPods || std::ranges::none_of(top_down, asks)) continue;
    resources_.push_back(resource);
    divide(top_down, pool, resource, static_cast<double>(capacity),
           static_cast<double>(capacity - outside.kept(resource)));
  }
}

void Shares::divide(const std::vector<const Queue*>& top_down, PoolId pool, const Name& resource,
                    double capacity, double available) {
  struct Claim {
    Claimant whole;
    Claimant own;
  };
  absl::flat_hash_map<const Queue*, Claim> claims;
  claims.reserve(top_down.size());
  for (const Queue* queue : top_down | std::views::reverse) {
    auto& [whole, own] = claims[queue];
    Exact own_demand = queue->books(pool).demand(resource);
    for (const Queue* child : queue->below) {
      own_demand -= child->books(pool).demand(resource);
      whole.floor += claims.at(child).whole.floor;
      whole.ceiling += claims.at(child).whole.ceiling;
    }
    own.ceiling = static_cast<double>(own_demand);
    whole.ceiling += own.ceiling;
    if (const auto limit = bound_in(*queue, pool, resource, queue->limit, queue->limit_in(pool)))
      whole.ceiling = std::min(whole.ceiling, *limit);
    whole.floor = std::min(std::max(whole.floor, quota_for(*queue, pool, resource)), whole.ceiling);
    whole.weight = queue->weight_in(pool);
    whole.priority = queue->priority_in(pool);
    whole.head_start = queue->recent[resource] * capacity;
  }

  std::vector<Claimant*> rivals;
  for (const Queue* queue : top_down) {
    if (queue->above == nullptr) rivals.push_back(&claims.at(queue).whole);
  }
  share_out(rivals, available);
  for (const Queue* queue : top_down) {
    auto& [whole, own] = claims.at(queue);
    own.share = whole.share;
    if (!queue->below.empty()) {
      rivals = {&own};
      for (const Queue* child : queue->below) rivals.push_back(&claims.at(child).whole);
      share_out(rivals, whole.share);
    }
    shares_.at(queue).whole.set(resource, whole.share);
    shares_.at(queue).own.set(resource, own.share);
  }
}

}  // namespace muster
