// What a waiting gang's queue entitles it to take from other queues. Two queues are judged only by what
// lies below the parent that they have in common, so a parent's quota and share are its children's.
#pragma once

#include <limits>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "scheduler/cycle/shares.h"

namespace muster {

// Why a pod may be evicted.
enum class Ground { kNone, kPriority, kLapsed, kOverstay, kQuota, kShare };

struct Entitlement {
  static constexpr int kNoShare = std::numeric_limits<int>::max();

  // Of the queues from the gang's own up: the depth of the lowest that has it within quota, or 0; and that
  // of the lowest that it would take above its share, or 0.
  int quota_depth = 0;
  int excess_depth = kNoShare;
  std::vector<Pools> lanes;     // Where the quota holds. Empty for wherever the gang could go.
  PoolId pool = kWholeCluster;  // Whose shares count.

  // kQuota, kShare or kNone.
  Ground against(const Queue& own, const Queue& other) const;
  bool any(const Queue& own) const { return quota_depth > 0 || excess_depth <= own.depth; }

  bool operator==(const Entitlement&) const = default;
};

// What a gang needs to start, and the pools that it is sure to go to.
struct Ask {
  Load amounts;
  Pools home;

  void add(const Cluster& cluster, const Pod& pod);

  bool operator==(const Ask&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Ask& ask) {
    for (const auto& [resource, amount] : ask.amounts)
      hash = Hash::combine(std::move(hash), resource, static_cast<int64_t>(amount.billionths()));
    return Hash::combine(std::move(hash), ask.amounts.size(), ask.home);
  }
};

// Whether the queue's quota covers the ask on some nodes that it could go to.
bool could_be_within_quota(const Cluster& cluster, const Queue& queue, const Ask& ask);

class Entitlements {
 public:
  explicit Entitlements(const Cluster& cluster) : cluster_(cluster) {}

  // Adds to `news` the Topics of the gangs that may now take more. Call it before each cycle.
  void hear(News& news);
  // What the queues want or keep has changed since.
  void forget_shares() { shares_.clear(); }

  // `by_quota` is false to ask what the gang may take outside the lanes of its quota.
  Entitlement of(const Queue& queue, const Ask& ask, bool by_quota = true);
  // Adds to `read` the Topics of any change after which the gang could take more. With `from_others`, only a
  // queue that has nothing to give so far matters.
  void watch(const Queue& queue, const Ask& ask, Topics& read, bool from_others = false);
  const Shares& shares(PoolId pool);
  const Cluster& cluster() const { return cluster_; }

 private:
  struct Watch {
    Topic changed;
    Entitlement last;
  };
  enum class Bound { kQuota, kShare, kShareOfOwnPods };
  // By queue, pool, resource and what is exceeded.
  using Excesses = absl::flat_hash_map<std::tuple<Name, PoolId, Name, Bound>, double>;

  int excess_depth(const Queue& queue, const Ask& ask, PoolId pool);
  Excesses excesses();

  const Cluster& cluster_;
  std::map<PoolId, Shares> shares_;
  absl::flat_hash_map<std::pair<Name, Ask>, Watch> watches_;
  Topic more_to_take_;
  Topic new_excess_;
  Excesses last_excesses_;
  Topics heeded_;  // Held while there are watches, so that a change to the queues is news.
};

// How much other queues can give up to one gang. It reads the Books as they are with no victim lifted.
class Allowance {
 public:
  Allowance(Entitlements& entitlements, const Queue& own, const Ask& ask, const Entitlement& entitlement)
      : entitlements_(entitlements), own_(own), ask_(ask), entitlement_(entitlement) {}

  // False if none of the queue's pods could be given up, or with `guarded` none of those.
  bool may_give(const Queue& queue, Ground ground, bool guarded) const;
  // Whether `pods`, which go together and share a queue, may follow those taken so far.
  bool allows(std::span<Pod* const> pods, Ground ground) const;
  void take(std::span<Pod* const> pods);
  void reset() { taken_.clear(); }

 private:
  bool is_borrowed(std::span<Pod* const> pods) const;
  bool leaves_share(std::span<Pod* const> pods) const;
  bool would_come_back(const Pod& pod) const;
  Exact taken(const Queue& queue, PoolId pool, const Name& resource, bool own_pods = false) const;

  Entitlements& entitlements_;
  const Queue& own_;
  const Ask& ask_;
  const Entitlement& entitlement_;
  // The flag tells a queue's own pods from all at or below it.
  absl::flat_hash_map<std::tuple<const Queue*, PoolId, bool>, Load> taken_;
};

}  // namespace muster
