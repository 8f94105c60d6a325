// Notices when someone else binds a pod that names muster, as a second scheduler of the same name does.
#pragma once

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include <absl/log/log.h>
#include <absl/time/time.h>

#include "framework/cluster.h"

namespace muster {

// Lives on the engine's thread.
class ForeignBinds {
 public:
  // `served_shards` is empty for all. `count` is given the scheduler name of each such pod.
  ForeignBinds(std::vector<Name> served_shards, absl::Time leading_since,
               std::function<void(const Name&)> count)
      : served_shards_(std::move(served_shards)), leading_since_(leading_since), count_(std::move(count)) {}

  // `cluster` has not been given `change` yet.
  void inspect(const Cluster& cluster, const Change& change, absl::Time now) const {
    if (const auto* set = std::get_if<Set<PodInfo>>(&change)) {
      inspect(cluster, set->info, now);
    } else if (const auto* replace = std::get_if<Replace<PodInfo>>(&change)) {
      for (const PodInfo& info : replace->all) inspect(cluster, info, now);
    }
  }

 private:
  // The API server works on a request for this long, so the last leader's bindings can land until then.
  static constexpr absl::Duration kHandover = absl::Minutes(1);

  void inspect(const Cluster& cluster, const PodInfo& info, absl::Time now) const {
    if (info.bound_node.empty()) return;
    const Pod* before = cluster.find_pod(info.ref.uid);
    if (before == nullptr || before->gang == nullptr || !before->bound_node.empty()) return;
    const Node* node = cluster.nodes().find(info.bound_node);
    if (before->planned() && before->node == node) return;
    if (info.created <= leading_since_ && now < leading_since_ + kHandover) return;
    if (!served_shards_.empty() && (node == nullptr || !std::ranges::contains(served_shards_, node->shard)))
      return;
    count_(info.scheduler);
    LOG_EVERY_N_SEC(WARNING, 60)
        << "Pod " << info.ref.ns << "/" << info.ref.name << " names the scheduler " << info.scheduler
        << ", but someone else bound it to " << info.bound_node
        << ". Gangs, limits and room are not safe while two schedulers share a name: check for another "
           "scheduler "
           "of that name, or a muster with another Lease or with --leader-elect=false. "
           "muster_foreign_bindings_total counts such pods";
  }

  std::vector<Name> served_shards_;
  absl::Time leading_since_;
  std::function<void(const Name&)> count_;
};

}  // namespace muster
