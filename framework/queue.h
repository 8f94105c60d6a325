// A queue, what it uses, and how it stands against its quota.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include <absl/container/btree_set.h>

#include "framework/news.h"
#include "framework/pod.h"
#include "framework/policy.h"
#include "framework/resources.h"

namespace muster {

// What the pods of a queue and of all queues below it come to, in one pool.
struct Books {
  Load used;      // By those on nodes, with any room that is held for them.
  Load leaving;   // The part of `used` that is on its way out.
  Load reserved;  // The part of `used` that is held for gangs that have waited long.
  Load wanted;    // By those that wait, have no room and could start.

  // What counts against quotas and shares.
  Exact kept(const Name& resource) const { return used[resource] - leaving[resource] - reserved[resource]; }
  Load kept() const;
  Exact demand(const Name& resource) const { return used[resource] - leaving[resource] + wanted[resource]; }
};

// How a quota stands to some pods. The later of two outweighs the earlier.
enum class Cover {
  kUnnamed,  // They ask for nothing that it names.
  kWithin,
  kBeyond,  // GPUs that a quota omits count as 0.
};

// Held room first, then the lowest priority, then members of gangs that have some to spare, then the
// youngest.
struct EvictionOrder {
  using is_transparent = void;
  struct FirstRunning {};

  bool operator()(const Pod* a, const Pod* b) const;
  bool operator()(const Pod* pod, FirstRunning /*mark*/) const { return pod->nominated; }
};

using EvictionLine = absl::btree_set<Pod*, EvictionOrder>;

// Its own Books are the whole cluster's. What it inherits from its parents is filled in.
struct Queue : QueueSpec, Books {
  struct Account : Books {
    PoolTerms terms;
  };

  // False for one that exists only because pods name it, or because it is their namespace's own.
  bool declared = false;
  Queue* above = nullptr;
  std::vector<Queue*> below;  // By name.
  int depth = 1;
  std::vector<Account> accounts;  // By PoolId, less one.

  int pinned_nominees = 0;          // Its own pods that hold room and are not preemptible.
  int pods = 0;                     // Its own, on nodes or not.
  std::map<Name, Load> kept_by;     // By user, if it has a user label.
  Amounts<double> recent;           // Its recent use beyond quota, as shares of the cluster.
  Topic changed;                    // Announced for a change to `used`.
  const Queue* guardian = nullptr;  // The nearest with a quota, from this one up.
  // Its own pods on nodes that are not leaving: those that the guardian's quota can cover, and the rest.
  EvictionLine guarded;
  EvictionLine unguarded;
  mutable std::map<std::pair<PoolId, Name>, std::map<Exact, Topic>> levels;  // See use_above().

  Books& books(PoolId pool) {
    return pool == kWholeCluster ? static_cast<Books&>(*this) : accounts[pool - 1];
  }
  const Books& books(PoolId pool) const {
    return pool == kWholeCluster ? static_cast<const Books&>(*this) : accounts[pool - 1];
  }
  const Resources& quota_in(PoolId pool) const {
    return pool == kWholeCluster ? quota : accounts[pool - 1].terms.quota;
  }
  const Resources& limit_in(PoolId pool) const {
    return pool == kWholeCluster ? limit : accounts[pool - 1].terms.limit;
  }
  double weight_in(PoolId pool) const {
    return pool == kWholeCluster ? weight : accounts[pool - 1].terms.weight.value_or(weight);
  }
  int32_t priority_in(PoolId pool) const {
    return pool == kWholeCluster ? priority : accounts[pool - 1].terms.priority.value_or(priority);
  }
  // Announced whenever a pod leaves `used` above the level. Cheaper to wait on than `changed`.
  const Topic& use_above(PoolId pool, const Name& resource, Exact level) const;
  void announce_levels(const Pools& where, News& news) const;
  // Whether it, and each queue above it, lets the namespace in.
  bool is_open_to(const Name& ns) const;
  // Whether it, or a queue above it, lists its namespaces. Their users are then held to the rules for
  // tenants.
  bool is_restricted() const { return namespaces || (above != nullptr && above->is_restricted()); }
  bool has_quota() const;
  bool has_limit() const;
  // Adds `sign` times `amounts` to one part of the Books in each of `where`, here and in all queues above.
  void charge(Load Books::* part, const Pools& where, const auto& amounts, int sign) {
    for (Queue* queue = this; queue != nullptr; queue = queue->above) {
      for (PoolId pool : where) (queue->books(pool).*part).add(amounts, sign);
    }
  }

  // For pods that ask for `ask` on nodes in `where`. `use(pool, resource)` is the queue's use with them.
  Cover cover(const auto& ask, const Pools& where, auto use) const {
    Cover result = Cover::kUnnamed;
    for (const auto& [resource, amount] : ask) {
      bool named = false;
      for (PoolId pool : where) {
        if (!quota_in(pool).lists(resource)) continue;
        if (use(pool, resource) > quota_in(pool)[resource]) return Cover::kBeyond;
        named = true;
      }
      if (named) result = Cover::kWithin;
      if (!named && std::ranges::contains(kGpuResources, resource)) return Cover::kBeyond;
    }
    return result;
  }
  // Whether `ask`, on top of what is kept, would pass the quota.
  bool exceeds_quota(const Load& ask, const Pools& where = {}) const;
  // Whether `ask` includes something that the quota names, and does not exceed it.
  bool within_quota(const Load& ask, const Pools& where = {}) const;

  // What it keeps beyond its quota.
  Amounts<double> surplus(PoolId pool = kWholeCluster) const;
  // The largest share of any resource in `capacity` that its surplus and recent use come to, divided by
  // its weight. Infinite for a weight of 0.
  double weighted_share(const Usage& capacity, PoolId pool = kWholeCluster) const;
};

// The depth of the lowest queue that is, or is above, both. 0 if there is none.
int common_depth(const Queue& a, const Queue& b);

// The largest share of `capacity` that `amounts` has of any resource but `pods`.
double dominant_share(const auto& amounts, const Usage& capacity) {
  double share = 0;
  for (const auto& [resource, amount] : amounts) {
    if (resource != kPods && capacity[resource] > 0)
      share = std::max(share, static_cast<double>(amount) / static_cast<double>(capacity[resource]));
  }
  return share;
}

// How long the pod may run: what it declares, or else its queue's default or cap.
std::optional<absl::Duration> runtime_of(const Pod& pod);

}  // namespace muster
