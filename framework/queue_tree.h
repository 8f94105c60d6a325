// The Cluster's queues, and their Books.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "framework/queue.h"

namespace muster {

class QueueTree {
 public:
  // No pod may be in a queue. Of two specs with one name the first holds. One whose parents are missing or
  // form a cycle gets a fault. `pools` are by PoolId, less one.
  void declare(const std::vector<QueueSpec>& specs, std::span<const Pool> pools);
  // The queue of this name, made up if it is not declared, with one pod more. It goes with its last pod.
  Queue& enter(const Name& name);
  void leave(Queue& queue);
  // Counts the pod as it stands, on a node or waiting. Nothing that this reads may change between the
  // call with a `sign` of 1 and the call with -1.
  void count(Pod& pod, int sign, News& news);
  // As shares of the cluster, by queue.
  void set_recent_use(std::map<Name, Amounts<double>> shares, News& news);

  const auto& by_name() const { return queues_; }
  const Queue* find(const Name& name) const;
  // Parents come before their children.
  std::span<const Queue* const> declared() const { return top_down_; }
  // Stands for the pods that count toward no queue.
  const Queue& outsiders() const { return outsiders_; }
  // Whether some queue has terms of its own for the pool.
  bool has_terms_for(PoolId pool) const { return std::ranges::contains(pools_with_terms_, pool); }
  // Announced for any change to any queue's Books or recent use.
  const Topic& changed() const { return changed_; }

 private:
  Queue& make(const QueueSpec& spec);
  void link(const std::vector<Queue*>& queues);

  absl::flat_hash_map<Name, std::unique_ptr<Queue>> queues_;
  std::vector<const Queue*> top_down_;
  Queue outsiders_;
  std::vector<Pool> pools_;
  std::vector<PoolId> pools_with_terms_;
  std::map<Name, Amounts<double>> recent_;
  Topic changed_;
};

}  // namespace muster
