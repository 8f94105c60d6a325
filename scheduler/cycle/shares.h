// Each queue's fair share of one pool. Quotas are served first. What is left goes to the queues of the
// highest priority by weight, up to what each wants and its limit, and then to the next. A queue's
// share is divided among its children in the same way.
#pragma once

#include <vector>

#include <absl/container/flat_hash_map.h>

#include "framework/cluster.h"

namespace muster {

// Valid until a queue comes or goes.
class Shares {
 public:
  Shares(const Cluster& cluster, PoolId pool);

  double of(const Queue& queue, const Name& resource) const { return shares_.at(&queue).whole[resource]; }
  // The part that is for the queue's own pods rather than its children's.
  double of_own_pods(const Queue& queue, const Name& resource) const {
    return shares_.at(&queue).own[resource];
  }
  // Those that the pool offers and some queue asks for. `pods` is none of them.
  const std::vector<Name>& resources() const { return resources_; }

 private:
  struct Share {
    Amounts<double> whole;
    Amounts<double> own;
  };

  void divide(const std::vector<const Queue*>& top_down, PoolId pool, const Name& resource, double capacity,
              double available);

  std::vector<Name> resources_;
  absl::flat_hash_map<const Queue*, Share> shares_;
};

// What the queue's own pods keep, without its children's.
Exact kept_by_own_pods(const Queue& queue, PoolId pool, const Name& resource);

}  // namespace muster
