#include "framework/queue.h"

#include <limits>
#include <tuple>

namespace muster {

Load Books::kept() const {
  Load kept = used;
  kept.add(leaving, -1);
  kept.add(reserved, -1);
  return kept;
}

bool EvictionOrder::operator()(const Pod* a, const Pod* b) const {
  if (a->nominated != b->nominated) return a->nominated;
  if (a->priority != b->priority) return a->priority < b->priority;
  if (a->spare != b->spare) return a->spare;
  if (a->created != b->created) return a->created > b->created;
  return a != b &&
         std::tie(a->ref.ns, a->ref.name, a->ref.uid) < std::tie(b->ref.ns, b->ref.name, b->ref.uid);
}

const Topic& Queue::use_above(PoolId pool, const Name& resource, Exact level) const {
  std::map<Exact, Topic>& topics = levels[{pool, resource}];
  if (const auto known = topics.find(level); known != topics.end()) return known->second;
  constexpr size_t kSweptEvery = 256;
  if (topics.size() % kSweptEvery == kSweptEvery - 1)
    std::erase_if(topics, [](const auto& entry) { return !entry.second.watched(); });
  return topics[level];
}

void Queue::announce_levels(const Pools& where, News& news) const {
  for (const auto& [account, topics] : levels) {
    const auto& [pool, resource] = account;
    if (!where.contains(pool)) continue;
    // While room is held for a pod that is not preemptible, the quota is a limit too.
    const auto unreached =
        pinned_nominees > 0 ? topics.end() : topics.lower_bound(books(pool).used[resource]);
    for (auto level = topics.begin(); level != unreached; ++level) news.announce(level->second);
  }
}

bool Queue::is_open_to(const Name& ns) const {
  return (!namespaces || std::ranges::contains(*namespaces, ns)) &&
         (above == nullptr || above->is_open_to(ns));
}

bool Queue::has_quota() const {
  return !quota.empty() || std::ranges::any_of(pools, [](const PoolTerms& in) { return !in.quota.empty(); });
}

bool Queue::has_limit() const {
  return !limit.empty() || std::ranges::any_of(pools, [](const PoolTerms& in) { return !in.limit.empty(); });
}

namespace {

Cover cover_on_top(const Queue& queue, const Load& ask, const Pools& where) {
  return queue.cover(ask, where, [&](PoolId pool, const Name& resource) {
    return queue.books(pool).kept(resource) + ask[resource];
  });
}

}  // namespace

bool Queue::exceeds_quota(const Load& ask, const Pools& where) const {
  return cover_on_top(*this, ask, where) == Cover::kBeyond;
}

bool Queue::within_quota(const Load& ask, const Pools& where) const {
  return cover_on_top(*this, ask, where) == Cover::kWithin;
}

Amounts<double> Queue::surplus(PoolId pool) const {
  const Books& in = books(pool);
  const Resources& guaranteed = quota_in(pool);
  // A quota of GPUs also covers the cpu and memory that run beside them, in the same proportion.
  std::optional<double> covered;
  for (const auto& [resource, amount] : guaranteed) {
    if (const Exact kept = in.kept(resource); kept > 0)
      covered = std::min(covered.value_or(1), static_cast<double>(amount) / static_cast<double>(kept));
  }
  Amounts<double> surplus;
  for (const auto& [resource, used_at_all] : in.used) {
    const Exact kept = in.kept(resource);
    const double beyond = guaranteed.lists(resource) ? static_cast<double>(kept - guaranteed[resource])
                                                     : static_cast<double>(kept) * (1 - covered.value_or(0));
    if (beyond > 0 && resource != kPods) surplus.set(resource, beyond);
  }
  return surplus;
}

double Queue::weighted_share(const Usage& capacity, PoolId pool) const {
  if (weight_in(pool) <= 0) return std::numeric_limits<double>::infinity();
  Amounts<double> beyond = surplus(pool);
  for (const auto& [resource, share] : recent)
    beyond.set(resource, beyond[resource] + share * static_cast<double>(capacity[resource]));
  return dominant_share(beyond, capacity) / weight_in(pool);
}

int common_depth(const Queue& a, const Queue& b) {
  const Queue* left = &a;
  const Queue* right = &b;
  while (left != right && left != nullptr && right != nullptr) {
    const Queue*& lower = left->depth >= right->depth ? left : right;
    lower = lower->above;
  }
  return left == right ? left->depth : 0;
}

std::optional<absl::Duration> runtime_of(const Pod& pod) {
  // A queue cannot hold another scheduler's pod to its word.
  if (pod.gang == nullptr || pod.max_runtime) return pod.max_runtime;
  const Queue& queue = *pod.queue;
  if (!queue.default_max_runtime) return queue.max_runtime_cap;
  return std::min(*queue.default_max_runtime, queue.max_runtime_cap.value_or(absl::InfiniteDuration()));
}

}  // namespace muster
