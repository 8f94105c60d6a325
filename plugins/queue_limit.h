// Pods start only in a queue that exists, and never take it past its limit. Those that may not be
// evicted start only within its quota. GPUs from resource claims count too: the fewest that the claims
// could get before the pods have nodes, and those that they did get after.
#pragma once

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "framework/plugin.h"

namespace muster {

struct QueueLimit final : Admit {
  std::optional<Wait> admit(const Cluster& cluster, std::span<Pod* const> pods, Topics& read) const override {
    const Pod& first = *pods.front();
    const Queue& queue = *first.queue;
    if (cluster.reads_namespaces() && !cluster.has_namespace(first.ref.ns)) {
      return wait("namespace \"", first.ref.ns, "\", which may name a queue, has not been seen yet.");
    }
    if (!queue.declared && !cluster.named_queue(first).empty() && !first.queue_is_default) {
      return wait("queue \"", queue.name, "\" is not declared.");
    }
    const bool pinned = !std::ranges::all_of(pods, &Pod::preemptible);
    if (queue.limit.empty() && !pinned) return std::nullopt;

    read.add(queue.changed);
    const GpuAsk claimed = cluster.devices().gpus_for(pods);
    Usage ask = claimed.total;
    Queue before = queue;
    before.used.add(claimed.counted, -1);
    for (const Pod* pod : pods) {
      ask.add(pod->shape->requests);
      if (pod->node != nullptr) before.used.add(pod->shape->requests, -1);
    }
    for (const auto& [resource, limit] : queue.limit) {
      if (ask[resource] == 0 || before.used[resource] + ask[resource] <= limit) continue;
      return wait(format_amount(resource, ask[resource]), " more ", resource, " would take queue \"",
                  queue.name, "\" past its limit of ", format_amount(resource, limit), ".");
    }
    // One member, such as a launcher, need not ask for what the quota names: its fellows may.
    const bool one_of_several = pods.size() == 1 && first.gang->members.size() > 1 && !queue.quota.empty();
    // Claims that have no devices yet may still bring it.
    const bool undecided = claimed.open && !queue.quota.empty();
    if (pinned && (one_of_several || undecided ? before.exceeds_quota(ask) : !before.within_quota(ask))) {
      return wait("pods that are not preemptible start only within the quota of queue \"", queue.name, "\".");
    }
    return std::nullopt;
  }

  static Wait wait(const auto&... parts) { return {Wait::Reason::kWaitingForQueue, absl::StrCat(parts...)}; }
};

}  // namespace muster
