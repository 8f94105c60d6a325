#include "framework/queue_tree.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

namespace muster {
namespace {

void inherit(Queue& queue, const Queue& parent) {
  queue.depth = parent.depth + 1;
  if (!queue.min_runtime) queue.min_runtime = parent.min_runtime;
  if (!queue.default_max_runtime) queue.default_max_runtime = parent.default_max_runtime;
  if (queue.user_label.empty()) queue.user_label = parent.user_label;
  if (parent.max_runtime_cap) {
    queue.max_runtime_cap =
        std::min(*parent.max_runtime_cap, queue.max_runtime_cap.value_or(absl::InfiniteDuration()));
  }
  queue.guardian = parent.guardian;
}

EvictionLine& line_of(Queue& queue, const Pod& pod) {
  const bool coverable = queue.guardian != nullptr &&
                         queue.guardian->cover(pod.load(), pod.node->pools,
                                               [](PoolId, const Name&) { return 0; }) == Cover::kWithin;
  return coverable ? queue.guarded : queue.unguarded;
}

}  // namespace

void QueueTree::declare(const std::vector<QueueSpec>& specs, std::span<const Pool> pools) {
  queues_.clear();
  pools_.assign_range(pools);
  pools_with_terms_.clear();
  outsiders_.accounts.assign(pools.size(), {});
  std::vector<Queue*> queues;
  for (const QueueSpec& spec : specs) {
    if (queues_.contains(spec.name)) continue;
    queues.push_back(&make(spec));
    queues.back()->declared = true;
  }
  std::ranges::sort(queues, {}, &Queue::name);
  link(queues);
}

Queue& QueueTree::make(const QueueSpec& spec) {
  Queue& queue = *(queues_[spec.name] = std::make_unique<Queue>(spec));
  queue.accounts.resize(pools_.size());
  for (const PoolTerms& terms : spec.pools) {
    const auto index = std::ranges::find(pools_, terms.pool) - pools_.begin();
    if (index == std::ssize(pools_)) continue;
    queue.accounts[index].terms = terms;
    if (!has_terms_for(index + 1)) pools_with_terms_.push_back(index + 1);
  }
  if (const auto known = recent_.find(spec.name); known != recent_.end()) queue.recent = known->second;
  return queue;
}

void QueueTree::link(const std::vector<Queue*>& queues) {
  absl::flat_hash_map<Name, std::vector<Queue*>> children;
  for (Queue* queue : queues) children[queue->parent].push_back(queue);
  std::vector<Queue*> order = children[Name()];
  for (size_t i = 0; i < order.size(); ++i) {
    Queue& queue = *order[i];
    if (queue.has_quota()) queue.guardian = &queue;
    queue.below = children[queue.name];
    for (Queue* child : queue.below) {
      child->above = &queue;
      inherit(*child, queue);
      order.push_back(child);
    }
  }
  const absl::flat_hash_set<const Queue*> reached(order.begin(), order.end());
  for (Queue* queue : queues) {
    if (reached.contains(queue)) continue;
    queue->fault =
        queues_.contains(queue->parent)
            ? absl::StrCat("the parents of \"", queue->parent, "\" end in a cycle or a missing queue")
            : absl::StrCat("its parent \"", queue->parent, "\" is not declared");
    if (queue->has_quota()) queue->guardian = queue;
    order.push_back(queue);
  }
  top_down_.assign_range(order);
}

const Queue* QueueTree::find(const Name& name) const {
  const auto found = queues_.find(name);
  return found != queues_.end() ? found->second.get() : nullptr;
}

Queue& QueueTree::enter(const Name& name) {
  const auto found = queues_.find(name);
  Queue& queue = found != queues_.end() ? *found->second : make({.name = name});
  ++queue.pods;
  return queue;
}

void QueueTree::leave(Queue& queue) {
  if (--queue.pods == 0 && !queue.declared) queues_.erase(queues_.find(queue.name));
}

void QueueTree::count(Pod& pod, int sign, News& news) {
  Queue& queue = pod.queue != nullptr ? *pod.queue : outsiders_;
  const PodLoad requests = pod.load();
  if (pod.node == nullptr) {
    if (!pod.waiting() || pod.futile) return;
    queue.charge(&Books::wanted, pod.home, requests, sign);
    news.announce(changed_);
    return;
  }

  const Pools& where = pod.node->pools;
  queue.charge(&Books::used, where, requests, sign);
  if (pod.departing()) queue.charge(&Books::leaving, where, requests, sign);
  if (pod.nominated && !pod.preemptible) queue.pinned_nominees += sign;
  if (pod.reserved) queue.charge(&Books::reserved, where, requests, sign);
  if (!queue.user_label.empty() && !pod.departing() && !pod.reserved) {
    const auto user = queue.kept_by.try_emplace(pod.labels.value(queue.user_label)).first;
    user->second.add(requests, sign);
    if (user->second.empty()) queue.kept_by.erase(user);
  }
  if (!pod.leaving() && sign > 0) line_of(queue, pod).insert(&pod);
  if (!pod.leaving() && sign < 0) line_of(queue, pod).erase(&pod);
  for (const Queue* level = &queue; level != nullptr; level = level->above) {
    news.announce(level->changed);
    if (sign > 0) level->announce_levels(where, news);
  }
  news.announce(changed_);
}

void QueueTree::set_recent_use(std::map<Name, Amounts<double>> shares, News& news) {
  recent_ = std::move(shares);
  for (const auto& [name, queue] : queues_) {
    const auto known = recent_.find(name);
    queue->recent = known != recent_.end() ? known->second : Amounts<double>();
  }
  news.announce(changed_);
}

}  // namespace muster
