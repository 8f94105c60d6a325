// What happens to one pod in the Cluster, from its arrival to its end.

#include <algorithm>
#include <ranges>

#include <absl/strings/str_split.h>

#include "framework/cluster.h"

namespace muster {
namespace {

// They hold from when the pod is planned, since its Binding lands whatever is edited meanwhile.
Name terms_of(const Pod& pod) {
  if (pod.planned()) return pod.reservation.admitted_as();
  return pod.bound_node.empty() ? Name() : pod.admitted_as;
}

// A tenant can edit a placed pod's keys, and the objects that speak for it, but not what it was given.
void keep_grants(const Pod& placed, PodInfo& edited) {
  // These come with the Binding.
  if (!placed.bound_node.empty()) {
    edited.admitted_as = placed.admitted_as;
    edited.gpus = placed.gpus;
    edited.cards = placed.cards;
    edited.keeps_gpu = placed.keeps_gpu;
  }
  edited.max_runtime = placed.max_runtime;
  if (edited.shape->share == placed.shape->share) return;
  auto shape = std::make_shared<Shape>(*edited.shape);
  shape->share = placed.shape->share;
  edited.shape = std::move(shape);
}

// A pod can give up its protection, but it can neither gain any nor leave its queue's books.
void hold_to_terms(std::string_view terms, PodInfo& pod) {
  if (!terms.starts_with(kProtectedIn)) pod.preemptible = true;
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(terms, absl::MaxSplits(" in ", 1));
  if (parts.second.empty()) return;
  pod.queue_name = Name(parts.second);
  pod.queue_is_default = false;
}

}  // namespace

// Most updates are a kubelet's, or show a binding that was planned. They change nothing that is derived.
bool Cluster::absorb(Pod& pod, const PodInfo& info) {
  const bool renominated = pod.revision.nominated_node != info.revision.nominated_node;
  const bool confirmed = pod.planned() && info.bound_node == pod.node->name;
  pod.revision = info.revision;
  if (confirmed) {
    pod.bound_node = info.bound_node;
    pod.bound_at = info.bound_at;
    pod.admitted_as = info.admitted_as;
    if (!info.admitted_as.empty() && pod.queue != nullptr && pod.queue->name == info.queue_name) {
      pod.queue_name = info.queue_name;
      pod.queue_is_default = info.queue_is_default;
    }
    news_.announce(bound_pods_changed_);
  }
  // A pod that shows the nomination that it was given has nothing new to think about.
  const bool as_told = pod.nominated && !pod.reserved && pod.revision.nominated_node == pod.node->name;
  if ((confirmed && !pod.gang_name.empty()) || (renominated && pod.waiting() && !as_told)) wake(pod.gang);
  // It may have been relabelled while its Binding was on the way.
  if (confirmed && pod.queue != nullptr && !pod.queue->is_open_to(pod.ref.ns)) return false;
  return static_cast<const PodInfo&>(pod) == info;
}

void Cluster::set(PodInfo info) {
  Pod* const found = find_pod(info.ref.uid);
  const bool known = found != nullptr;
  const Name given = known ? terms_of(*found) : Name();
  if (!given.empty()) keep_grants(*found, info);
  if (info.keeps_gpu) vet_keeper(info);
  info.shape = intern(std::move(info.shape));
  if (info.membership) declarations_.resolve(info);
  if (const Name& terms = info.bound_node.empty() ? given : info.admitted_as; !terms.empty())
    hold_to_terms(terms.text(), info);
  Pod& pod = known ? *found : pods_.add(info.ref.uid);
  if (known && absorb(pod, info)) return;
  Node* const old_node = pod.node;
  const bool was_unbound = pod.bound_node.empty();
  if (known) {
    if (info.phase != Pod::Phase::kLive) tally_.count_ending(pod);
    detach(pod);
    leave(pod);
  }
  static_cast<PodInfo&>(pod) = std::move(info);
  if (!known && !pod.placeholder) tally_.count_arrival(pod);
  join(pod);

  const bool live = pod.phase == Pod::Phase::kLive;
  Node* node = nullptr;
  if (!pod.bound_node.empty()) {
    if (live) node = &nodes_.ensure(pod.bound_node);
    news_.announce(bound_pods_changed_);
  } else if (live && was_unbound && !pod.terminating) {
    node = old_node;  // Its binding may be on the way.
  } else if (old_node != nullptr) {
    news_.announce(bound_pods_changed_);
  }
  if (!pod.gpus.empty()) pod.reservation.gpus.clear();
  if (!pod.cards.empty()) pod.reservation.cards.clear();
  if (!pod.keeps_gpu) pod.goes_with_sharers = pod.abandoned = false;
  if (node != old_node || (pod.nominated && !pod.bound_node.empty())) {
    pod.reservation = {};
    pod.nominated = pod.reserved = false;
  }
  attach(pod, node);
  if (pod.shape->share.devices > 0) review_keepers(node != nullptr ? node : old_node);
  if (old_node != nullptr) nodes_.collect(*old_node);
  if (pod.condemned && (pod.terminating || !live)) budgets_.saw_leave(pod.ref);
}

void Cluster::remove(const PodInfo& info) {
  Pod* pod = find_pod(info.ref.uid);
  if (pod == nullptr) return;
  Node* const node = pod->node;
  if (!pod->placeholder) tally_.count_ending(*pod);
  detach(*pod);
  if (node != nullptr) {
    if (pod->shape->share.devices > 0) review_keepers(node);
    nodes_.collect(*node);
    news_.announce(bound_pods_changed_);
  }
  if (pod->condemned) budgets_.saw_leave(pod->ref);
  leave(*pod);
  collect_gang(pod->gang);
  pods_.erase(*pod);
}

void Cluster::release(Pod& pod) {
  Node& node = *pod.node;
  // It kept its gang from being evicted.
  if (pod.planned()) news_.announce(bound_pods_changed_);
  detach(pod);
  pod.reservation = {};
  pod.nominated = pod.reserved = false;
  attach(pod, nullptr);
  nodes_.collect(node);
  wake(pod.gang);
}

// Others may now wait for what is left of its room.
void Cluster::condemn(Pod& pod) {
  recount(pod, [&] { pod.condemned = true; });
  budgets_.spend(pod);
  wake(pod.gang);
}

// Whoever counted on its leaving has to think again.
void Cluster::pardon(Pod& pod, bool refunds_budgets) {
  recount(pod, [&] { pod.condemned = false; });
  if (refunds_budgets) budgets_.refund(pod.ref, news_);
  wake(pod.gang);
}

absl::Time Cluster::next_overdue() const {
  absl::Time since = terminating_.empty() ? absl::InfiniteFuture() : terminating_.begin()->first;
  for (const absl::Time abandoned : abandoned_ | std::views::values) since = std::min(since, abandoned);
  return since + kOverdueAfter;
}

void Cluster::mark_overdue(absl::Time now) {
  mark_lingering_keepers(now);
  while (next_overdue() <= now) {
    Pod& pod = *terminating_.extract(terminating_.begin()).value().second;
    recount(pod, [&] { pod.overdue = true; });
  }
}

void Cluster::set_prospects(Pod& pod, const Pools& home, bool futile) {
  if (pod.node == nullptr && pod.shape->share.bytes > 0 && pod.gpu_share != share_of(pod))
    recount(pod, [] {});
  if (pod.home == home && pod.futile == futile) return;
  // Neither counts while the pod is on a node.
  if (pod.node == nullptr) queues_.count(pod, -1, news_);
  pod.home = home;
  pod.futile = futile;
  if (pod.node == nullptr) queues_.count(pod, 1, news_);
}

void Cluster::set_spare(Gang& gang, bool spare) {
  News unheard;  // Only the order of eviction changes.
  for (Pod* pod : gang.members) {
    if (pod->spare == spare) continue;
    queues_.count(*pod, -1, unheard);
    pod->spare = spare;
    queues_.count(*pod, 1, unheard);
  }
}

}  // namespace muster
