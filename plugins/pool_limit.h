// Keeps a pod off the shards and GPU models in which its queue has reached a limit of their own, so that
// it goes to others. For a pod that may not be evicted, the same holds for their quotas.
#pragma once

#include <map>

#include "framework/plugin.h"

namespace muster {

struct PoolLimit final : ClusterFilter {
  NodeTest prepare(const Cluster& cluster, const Pod& pod, Topics& read) const override {
    if (cluster.nodes().pools().empty()) return nullptr;
    std::map<Pools, Verdict> closed;
    for (const Queue* queue = pod.queue; queue != nullptr; queue = queue->above) {
      if (queue->pools.empty()) continue;
      read.add(queue->changed);
      for (const auto& [lane, nodes] : cluster.nodes().lanes()) {
        if (const Verdict verdict = check(cluster, pod, *queue, lane); !verdict.ok())
          closed.emplace(lane, verdict);
      }
    }
    if (closed.empty()) return nullptr;
    return [closed = std::move(closed)](const Node& node) {
      const auto found = closed.find(node.pools);
      return found != closed.end() ? found->second : Verdict::fits();
    };
  }

  static Verdict check(const Cluster& cluster, const Pod& pod, const Queue& queue, const Pools& lane) {
    const Load ask = cluster.load_of(pod);
    auto use = [&](PoolId pool, const Name& resource) {
      return cluster.use_of(queue, pool, resource) + ask[resource];
    };
    for (PoolId pool : lane) {
      if (pool == kWholeCluster) continue;
      for (const auto& [resource, limit] : queue.limit_in(pool)) {
        if (ask[resource] > 0 && use(pool, resource) > limit)
          return Verdict::not_now("node(s) were of a shard or GPU model where the queue is at its limit");
      }
    }
    auto quota_use = [&](PoolId pool, const Name& resource) {
      return std::max(use(pool, resource) - queue.books(pool).reserved[resource], ask[resource]);
    };
    if (!pod.preemptible && &queue == pod.queue && queue.cover(ask, lane, quota_use) == Cover::kBeyond)
      return Verdict::not_now("node(s) were of a shard or GPU model where the queue has no quota left");
    return Verdict::fits();
  }
};

}  // namespace muster
