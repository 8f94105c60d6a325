// Pods never take their queue, or one above it, past a limit. Those that may not be evicted start only
// within their queue's quota, so while room is held for one, that quota is a limit to the others. GPUs from
// resource claims count too: the fewest that the claims could get before the pods have nodes, and those that
// they did get after.
#pragma once

#include <algorithm>
#include <map>
#include <ranges>

#include "plugins/queue_access.h"

namespace muster {

class QueueLimit final : public Admit {
 public:
  std::optional<Wait> admit(const Cluster& cluster, std::span<Pod* const> pods, Topics& read) const override {
    const bool pinned = !std::ranges::all_of(pods, &Pod::preemptible);
    std::optional<Burden> load;
    for (const Queue* queue = pods.front()->queue; queue != nullptr; queue = queue->above) {
      const bool holds_room = queue->pinned_nominees > 0;
      if (!queue->has_limit() && !holds_room && (!pinned || queue != pods.front()->queue)) continue;
      if (!queue->pools.empty()) read.add(cluster.nodes_changed());
      if (!load) load.emplace(cluster, pods);
      std::optional<Wait> wait = past_limit(cluster, *queue, *load);
      if (wait || holds_room || pinned) {
        read.add(queue->changed);
      } else {
        watch_headroom(*queue, *load, read);
      }
      if (wait) return wait;
      if (holds_room && takes_held_quota(cluster, *queue, *load)) {
        return wait_for_queue("the rest of the quota of queue \"", queue->name,
                              "\" is reserved for a gang that is not preemptible.");
      }
    }
    if (!pinned || within_quota(cluster, pods, *load)) return std::nullopt;
    return wait_for_queue("pods that are not preemptible start only within the quota of queue \"",
                          pods.front()->queue->name, "\".");
  }

 private:
  // Like a GpuAsk, but of all resources.
  struct Part {
    Load total;
    Load counted;
    bool open = false;
  };

  // What some pods come to in each pool that they are in, or are sure to go to.
  struct Burden {
    Burden(const Cluster& cluster, std::span<Pod* const> pods) {
      std::map<PoolId, std::vector<const Pod*>> claimants;
      for (const Pod* pod : pods) {
        for (PoolId pool : pod->node != nullptr ? pod->node->pools : pod->home) {
          Part& part = by_pool[pool];
          part.total.add(pod->load());
          if (pod->node != nullptr) part.counted.add(pod->load());
          if (!pod->claims.empty()) claimants[pool].push_back(pod);
        }
      }
      for (const auto& [pool, some] : claimants) {
        const GpuAsk claimed = cluster.devices().gpus_for(some);
        Part& part = by_pool[pool];
        part.total.add(claimed.total);
        part.counted.add(claimed.counted);
        part.open = claimed.open;
      }
    }

    std::map<PoolId, Part> by_pool;
  };

  static Exact use_with(const Cluster& cluster, const Queue& queue, PoolId pool, const Part& ask,
                        const Name& resource) {
    return std::max<Exact>(cluster.use_of(queue, pool, resource) - ask.counted[resource], 0) +
           ask.total[resource];
  }

  // Reserved room is held under a limit, but takes nothing from a quota.
  static Exact quota_use_with(const Cluster& cluster, const Queue& queue, PoolId pool, const Part& ask,
                              const Name& resource) {
    return std::max(use_with(cluster, queue, pool, ask, resource) - queue.books(pool).reserved[resource],
                    ask.total[resource]);
  }

  static std::optional<Wait> past_limit(const Cluster& cluster, const Queue& queue, const Burden& load) {
    for (const auto& [pool, ask] : load.by_pool) {
      for (const auto& [resource, limit] : queue.limit_in(pool)) {
        const Exact use = use_with(cluster, queue, pool, ask, resource);
        if (ask.total[resource] == 0 || use <= limit) continue;
        const bool for_held_room = use - queue.books(pool).reserved[resource] <= limit;
        return wait_for_queue(format_amount(resource, ask.total[resource]), " more ", resource,
                              " would take queue \"", queue.name, "\" past its limit of ",
                              format_amount(resource, limit), where(cluster, pool), ".",
                              for_held_room ? " The rest is reserved for another gang." : "");
      }
    }
    return std::nullopt;
  }

  // Pods that wait for nodes need not hear of their queue until its limit would stop them too.
  static void watch_headroom(const Queue& queue, const Burden& load, Topics& read) {
    for (const auto& [pool, ask] : load.by_pool) {
      for (const auto& [resource, limit] : queue.limit_in(pool)) {
        if (ask.total[resource] > 0) read.add(queue.use_above(pool, resource, limit - ask.total[resource]));
      }
    }
  }

  static bool takes_held_quota(const Cluster& cluster, const Queue& queue, const Burden& load) {
    for (const auto& [pool, ask] : load.by_pool) {
      for (const auto& [resource, quota] : queue.quota_in(pool)) {
        if (ask.total[resource] == 0 || use_with(cluster, queue, pool, ask, resource) <= quota) continue;
        for (const Pod* pod : queue.guarded | std::views::take_while(&Pod::nominated)) {
          if (!pod->preemptible && pod->load()[resource] > 0 && pod->node->pools.contains(pool)) return true;
        }
      }
    }
    return false;
  }

  static std::string where(const Cluster& cluster, PoolId id) {
    if (id == kWholeCluster) return "";
    const Pool& pool = cluster.nodes().pools()[id - 1];
    return absl::StrCat(pool.kind == Pool::Kind::kShard ? " in shard \"" : " for GPU model \"", pool.name,
                        "\"");
  }

  static bool within_quota(const Cluster& cluster, std::span<Pod* const> pods, const Burden& load) {
    const Pod& first = *pods.front();
    const Queue& queue = *first.queue;
    const Part& all = load.by_pool.at(kWholeCluster);
    // One member, such as a launcher, need not ask for what the quota names: its fellows may. Claims that
    // have no devices yet may still bring it.
    const bool lenient =
        ((pods.size() == 1 && first.gang->members.size() > 1) || all.open) && queue.has_quota();
    auto passes = [&](Cover cover) {
      return cover == Cover::kWithin || (lenient && cover != Cover::kBeyond);
    };

    if (first.node == nullptr) {
      auto use = [&](PoolId pool, const Name& resource) {
        return quota_use_with(cluster, queue, pool, all, resource);
      };
      auto covers = [&](const auto& lane) {
        return lane.first.includes(first.home) && passes(queue.cover(all.total, lane.first, use));
      };
      return passes(queue.cover(all.total, first.home, use)) ||
             std::ranges::any_of(cluster.nodes().lanes(), covers);
    }
    auto use = [&](PoolId pool, const Name& resource) {
      return quota_use_with(cluster, queue, pool, load.by_pool.at(pool), resource);
    };
    Cover cover = Cover::kUnnamed;
    for (const Pod* pod : pods) {
      cover = std::max(cover, queue.cover(cluster.load_of(*pod),
                                          pod->node != nullptr ? pod->node->pools : pod->home, use));
    }
    return passes(cover);
  }
};

}  // namespace muster
