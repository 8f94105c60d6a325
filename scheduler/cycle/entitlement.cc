#include "scheduler/cycle/entitlement.h"

#include <algorithm>

#include "framework/gpu_ledger.h"

namespace muster {
namespace {

// Shares are not whole numbers, and their sums are rounded.
bool is_above(Exact amount, double share) { return static_cast<double>(amount) > share * (1 + 1e-9) + 1e-6; }
bool is_below(Exact amount, double share) { return static_cast<double>(amount) < share * (1 - 1e-9) - 1e-6; }

// What the pods use in a pool, and the part of that which their queue does not count as kept.
struct Part {
  Part(std::span<Pod* const> pods, PoolId pool) {
    for (const Pod* pod : pods) {
      if (!pod->node->pools.contains(pool)) continue;
      all.add(pod->load());
      if (pod->reserved) reserved.add(pod->load());
    }
  }

  Exact kept(const Name& resource) const { return all[resource] - reserved[resource]; }

  Load all;
  Load reserved;
};

bool passes_any_quota(const Queue& queue) {
  for (PoolId pool = 0; pool <= queue.accounts.size(); ++pool) {
    const Books& books = queue.books(pool);
    for (const auto& [resource, quota] : queue.quota_in(pool)) {
      if (books.used[resource] - books.leaving[resource] > quota) return true;
    }
  }
  return false;
}

}  // namespace

Ground Entitlement::against(const Queue& own, const Queue& other) const {
  if (&own == &other) return Ground::kNone;
  const int common = common_depth(own, other);
  for (const Queue* level = &other; level != nullptr && level->depth > common; level = level->above) {
    if (!level->reclaimable) return Ground::kNone;
  }
  if (quota_depth > common) return Ground::kQuota;
  return excess_depth <= common ? Ground::kShare : Ground::kNone;
}

void Ask::add(const Cluster& cluster, const Pod& pod) {
  home = amounts.empty() ? pod.home : home.common_with(pod.home);
  amounts.add(pod.load());
  if (!pod.claims.empty()) amounts.add(cluster.devices().gpus_wanted(pod));
  // A share of memory answers for the smallest GPU that holds it, or it could reclaim and end up above its
  // quota.
  const GpuShare& share = pod.shape->share;
  const std::map<int64_t, int>& sizes = cluster.nodes().gpu_memories();
  if (const auto smallest = sizes.lower_bound(share.bytes); share.bytes > 0 && smallest != sizes.end())
    amounts.add(Load{
        {kSharedGpu, Exact::billionths(size_on(share, smallest->first) * share.devices - pod.gpu_share)}});
}

bool could_be_within_quota(const Cluster& cluster, const Queue& queue, const Ask& ask) {
  if (queue.pools.empty()) return queue.within_quota(ask.amounts);
  return std::ranges::any_of(cluster.nodes().lanes(), [&](const auto& lane) {
    return lane.first.includes(ask.home) && queue.within_quota(ask.amounts, lane.first);
  });
}

const Shares& Entitlements::shares(PoolId pool) {
  return shares_.try_emplace(pool, cluster_, pool).first->second;
}

Entitlement Entitlements::of(const Queue& queue, const Ask& ask, bool by_quota) {
  if (!queue.declared) return {};
  Entitlement entitlement{.pool = ask.home.narrowest()};
  for (const Queue* level = by_quota ? &queue : nullptr; level != nullptr; level = level->above) {
    if (!could_be_within_quota(cluster_, *level, ask)) continue;
    entitlement.quota_depth = level->depth;
    bool everywhere = true;
    for (const auto& [lane, nodes] : cluster_.nodes().lanes()) {
      if (level->pools.empty() || !lane.includes(ask.home)) continue;
      if (level->within_quota(ask.amounts, lane)) {
        entitlement.lanes.push_back(lane);
      } else {
        everywhere = false;
      }
    }
    if (everywhere) entitlement.lanes.clear();
    break;
  }
  // Its own quota gives it all that a share could.
  if (entitlement.quota_depth == queue.depth && queue.below.empty()) return entitlement;
  // Above its share of a wider pool, it would lose there what it took here.
  entitlement.excess_depth = 0;
  for (PoolId pool : ask.home)
    entitlement.excess_depth = std::max(entitlement.excess_depth, excess_depth(queue, ask, pool));
  return entitlement;
}

int Entitlements::excess_depth(const Queue& queue, const Ask& ask, PoolId pool) {
  const Shares& fair = shares(pool);
  auto passes = [&](auto kept, auto share) {
    return std::ranges::any_of(fair.resources(), [&](const Name& resource) {
      return ask.amounts[resource] > 0 && is_above(kept(resource) + ask.amounts[resource], share(resource));
    });
  };
  if (passes([&](const Name& resource) { return kept_by_own_pods(queue, pool, resource); },
             [&](const Name& resource) { return fair.of_own_pods(queue, resource); })) {
    return Entitlement::kNoShare;
  }
  for (const Queue* level = &queue; level != nullptr; level = level->above) {
    if (passes([&](const Name& resource) { return level->books(pool).kept(resource); },
               [&](const Name& resource) { return fair.of(*level, resource); })) {
      return level->depth;
    }
  }
  return 0;
}

void Entitlements::watch(const Queue& queue, const Ask& ask, Topics& read, bool from_others) {
  if (!queue.declared) return;
  heeded_.add(cluster_.queue_tree().changed());
  Watch& watch = watches_[{queue.name, ask}];
  const Entitlement now = of(queue, ask);
  // Gangs that already sleep on it have yet to hear of a difference.
  if (!watch.changed.watched()) watch.last = now;
  read.add(watch.changed);
  if (now != watch.last) watch.last = {};
  if (!now.any(queue)) return;
  if (!more_to_take_.watched() && !new_excess_.watched()) {
    last_excesses_ = excesses();
  } else if (from_others) {
    absl::erase_if(last_excesses_,
                   [still = excesses()](const auto& excess) { return !still.contains(excess.first); });
  }
  read.add(from_others ? new_excess_ : more_to_take_);
}

Entitlements::Excesses Entitlements::excesses() {
  Excesses found;
  for (PoolId pool = 0; pool <= cluster_.nodes().pools().size(); ++pool) {
    const Shares& fair = shares(pool);
    for (const auto& [name, queue] : cluster_.queues()) {
      for (const auto& [resource, quota] : queue->quota_in(pool)) {
        if (const Exact excess = queue->books(pool).kept(resource) - quota; excess > 0)
          found[{name, pool, resource, Bound::kQuota}] = static_cast<double>(excess);
      }
      for (const Name& resource : fair.resources()) {
        const Exact kept = queue->books(pool).kept(resource);
        if (is_above(kept, fair.of(*queue, resource)))
          found[{name, pool, resource, Bound::kShare}] =
              static_cast<double>(kept) - fair.of(*queue, resource);
        const Exact own = kept_by_own_pods(*queue, pool, resource);
        if (!queue->below.empty() && is_above(own, fair.of_own_pods(*queue, resource)))
          found[{name, pool, resource, Bound::kShareOfOwnPods}] =
              static_cast<double>(own) - fair.of_own_pods(*queue, resource);
      }
    }
  }
  return found;
}

void Entitlements::hear(News& news) {
  forget_shares();
  absl::erase_if(watches_, [](const auto& entry) { return !entry.second.changed.watched(); });
  if (watches_.empty()) heeded_ = {};
  if (watches_.empty() || !std::ranges::contains(news.topics, cluster_.queue_tree().changed())) return;

  for (auto& [key, watch] : watches_) {
    const Queue* queue = cluster_.find_queue(key.first);
    if (queue == nullptr || !queue->declared || key.second.home.narrowest() > queue->accounts.size())
      continue;
    Entitlement now = of(*queue, key.second);
    if (now != watch.last && now.any(*queue)) news.announce(watch.changed);
    watch.last = std::move(now);
  }
  if (!more_to_take_.watched() && !new_excess_.watched()) return;
  Excesses now = excesses();
  auto grew = [&](const auto& excess) {
    const auto before = last_excesses_.find(excess.first);
    return before == last_excesses_.end() || before->second < excess.second;
  };
  if (std::ranges::any_of(now, grew)) news.announce(more_to_take_);
  if (!std::ranges::all_of(now, [&](const auto& excess) { return last_excesses_.contains(excess.first); }))
    news.announce(new_excess_);
  last_excesses_ = std::move(now);
}

bool Allowance::may_give(const Queue& queue, Ground ground, bool guarded) const {
  if (ground == Ground::kNone) return false;
  if (guarded && queue.guardian != nullptr && queue.guardian->depth > common_depth(own_, queue) &&
      !passes_any_quota(*queue.guardian)) {
    return false;
  }
  if (ground == Ground::kQuota) return true;
  const Shares& fair = entitlements_.shares(entitlement_.pool);
  const Books& books = queue.books(entitlement_.pool);
  return std::ranges::any_of(fair.resources(), [&](const Name& resource) {
    return ask_.amounts[resource] > 0 &&
           is_above(books.used[resource] - books.leaving[resource], fair.of_own_pods(queue, resource));
  });
}

bool Allowance::allows(std::span<Pod* const> pods, Ground ground) const {
  return is_borrowed(pods) &&
         (ground == Ground::kQuota || (leaves_share(pods) && !would_come_back(*pods.front())));
}

// Its replacement could preempt a teammate within quota, which would then reclaim the room again.
bool Allowance::would_come_back(const Pod& pod) const {
  const Queue& queue = *pod.queue;
  for (const auto lowest :
       {queue.guarded.begin(), queue.guarded.lower_bound(EvictionOrder::FirstRunning{})}) {
    if (lowest != queue.guarded.end() && (*lowest)->priority < pod.priority && !is_borrowed({&*lowest, 1}))
      return true;
  }
  // The teammate may be waiting.
  return std::ranges::any_of(queue.quota, [&](const auto& quota) {
    return queue.wanted[quota.first] > 0 && queue.kept(quota.first) < quota.second &&
           pod.load()[quota.first] == 0;
  });
}

// Pods that would be within quota if they were waiting are never taken, so none could take its room back.
bool Allowance::is_borrowed(std::span<Pod* const> pods) const {
  const Queue& queue = *pods.front()->queue;
  const int common = common_depth(own_, queue);
  for (const Queue* level = queue.guardian; level != nullptr && level->depth > common; level = level->above) {
    std::map<PoolId, Part> parts;
    auto use = [&](PoolId pool, const Name& resource) {
      const Exact held = pods.front()->reserved
                             ? parts.try_emplace(pool, pods, pool).first->second.reserved[resource]
                             : Exact();
      return level->books(pool).kept(resource) - taken(*level, pool, resource) + held;
    };
    Cover cover = Cover::kUnnamed;
    for (const Pod* pod : pods)
      cover = std::max(cover, level->cover(entitlements_.cluster().load_of(*pod), pod->node->pools, use));
    if (cover == Cover::kWithin) return false;
  }
  return true;
}

bool Allowance::leaves_share(std::span<Pod* const> pods) const {
  const PoolId pool = entitlement_.pool;
  const Queue& queue = *pods.front()->queue;
  const int common = common_depth(own_, queue);
  const Shares& fair = entitlements_.shares(pool);
  const Part part(pods, pool);
  auto left = [&](const Queue& level, PoolId in, const Name& resource) {
    return level.books(in).kept(resource) - taken(level, in, resource);
  };
  auto on_each_level = [&](auto holds) {
    for (const Queue* level = &queue; level != nullptr && level->depth > common; level = level->above) {
      if (!holds(*level)) return false;
    }
    return true;
  };
  auto keeps_quota = [&](const Queue& level) {
    for (PoolId in = 0; in <= level.accounts.size(); ++in) {
      for (const auto& [resource, quota] : level.quota_in(in)) {
        const Exact lost = Part(pods, in).kept(resource);
        if (lost > 0 && left(level, in, resource) - lost < quota) return false;
      }
    }
    return true;
  };
  auto keeps_share = [&](const Name& resource) {
    const Exact own = kept_by_own_pods(queue, pool, resource) - taken(queue, pool, resource, true);
    return ask_.amounts[resource] > 0 && part.all[resource] > 0 &&
           !is_below(own - part.kept(resource), fair.of_own_pods(queue, resource)) &&
           on_each_level([&](const Queue& level) {
             return !is_below(left(level, pool, resource) - part.kept(resource), fair.of(level, resource));
           });
  };
  return on_each_level(keeps_quota) && std::ranges::any_of(fair.resources(), keeps_share);
}

void Allowance::take(std::span<Pod* const> pods) {
  for (const Pod* pod : pods) {
    if (pod->queue == nullptr || pod->reserved) continue;
    // Only a quota or a share can run out.
    if (pod->queue->guardian == nullptr && entitlement_.excess_depth == Entitlement::kNoShare) continue;
    const Load use = entitlements_.cluster().load_of(*pod);
    for (PoolId pool : pod->node->pools) {
      taken_[{pod->queue, pool, true}].add(use);
      for (const Queue* level = pod->queue; level != nullptr; level = level->above)
        taken_[{level, pool, false}].add(use);
    }
  }
}

Exact Allowance::taken(const Queue& queue, PoolId pool, const Name& resource, bool own_pods) const {
  const auto found = taken_.find({&queue, pool, own_pods});
  return found != taken_.end() ? found->second[resource] : Exact();
}

}  // namespace muster
