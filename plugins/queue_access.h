// Pods start only in a queue that exists, is open to their namespace, is not paused and allows their run
// time. What a queue says of these binds the queues below it too. A tenant's pod is told on what terms it
// started, so that no later edit changes them.
#pragma once

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "framework/plugin.h"

namespace muster {

Wait wait_for_queue(const auto&... parts) { return {Wait::Reason::kWaitingForQueue, absl::StrCat(parts...)}; }

struct QueueAccess final : Admit, Reserve {
  static constexpr bool kPerShard = false;

  // A pod that was made from a copy of a running one has that one's terms, which have to be replaced.
  void reserve(const Cluster& /*cluster*/, const Pod& pod, const Node& /*node*/,
               Reservation& reservation) const override {
    if (pod.queue == nullptr || (!pod.queue->is_restricted() && pod.admitted_as.empty())) return;
    reservation.annotations[std::string(kAdmittedAnnotation)] =
        absl::StrCat(pod.preemptible ? "preemptible in " : kProtectedIn, pod.queue->name);
  }

  std::optional<Wait> admit(const Cluster& cluster, std::span<Pod* const> pods,
                            Topics& /*read*/) const override {
    const Pod& first = *pods.front();
    if (cluster.reads_namespaces() && !cluster.has_namespace(first.ref.ns))
      return wait_for_queue("namespace \"", first.ref.ns,
                            "\", which may name a queue, has not been seen yet.");
    if (!first.queue->declared) return undeclared(cluster, first);

    for (const Queue* queue = first.queue; queue != nullptr; queue = queue->above) {
      if (!queue->fault.empty())
        return wait_for_queue("queue \"", queue->name, "\" is invalid: ", queue->fault, ".");
      if (queue->namespaces && !std::ranges::contains(*queue->namespaces, first.ref.ns))
        return wait_for_queue("queue \"", queue->name, "\" is not open to namespace \"", first.ref.ns, "\".");
      if (queue->paused) return wait_for_queue("queue \"", queue->name, "\" is paused.");
    }
    const std::optional<absl::Duration>& cap = first.queue->max_runtime_cap;
    for (const Pod* pod : cap ? pods : std::span<Pod* const>()) {
      if (pod->max_runtime <= cap) continue;
      return wait_for_queue("a run time of ", absl::FormatDuration(*pod->max_runtime),
                            " is past the limit of ", absl::FormatDuration(*cap), " in queue \"",
                            first.queue->name, "\".");
    }
    return std::nullopt;
  }

  static std::optional<Wait> undeclared(const Cluster& cluster, const Pod& pod) {
    if (!cluster.named_queue(pod).empty())
      return wait_for_queue("queue \"", pod.queue->name, "\" is not declared.");
    if (!cluster.policy().sharing.require_declared_queue) return std::nullopt;
    return wait_for_queue("queue \"", pod.queue->name,
                          "\" is not declared, and only declared queues may run pods. ",
                          "Name one with the label ", kQueueLabel, " on the pod or its namespace.");
  }
};

}  // namespace muster
