#include "scheduler/cycle/recalls.h"

#include <algorithm>
#include <ranges>

#include <absl/functional/overload.h>
#include <absl/strings/str_cat.h>

namespace muster {
namespace {

bool takes_new_room(const Cluster& cluster, const PodInfo& info) {
  if (info.phase != Pod::Phase::kLive) return false;
  const Pod* known = cluster.find_pod(info.ref.uid);
  if (known == nullptr || known->node == nullptr || known->nominated) return !info.bound_node.empty();
  const bool moved =
      !info.bound_node.empty() && (known->node->name != info.bound_node || known->held_gpus() != info.gpus);
  return moved || known->labels != info.labels || *known->shape != *info.shape;
}

// Such room does not count against a placement, which may have been made in it.
bool only_holds_room(const Pod& pod) { return pod.nominated || pod.placeholder; }

bool still_fits(const Workbench& bench, const Pod& pod) {
  const Node& node = *pod.node;
  if (!node.exists) return false;
  const Node others =
      without(node, [&](const Pod& other) { return only_holds_room(other) || &other == &pod; });
  if (!judge(bench.profiles.of(pod.scheduler, node.shard), node.shard, *pod.shape, others).verdict.ok())
    return false;
  if (pod.reservation.gpus.empty()) return true;
  const Node all = without(node, only_holds_room);
  auto overfull = [&](const SharedGpu& gpu) {
    return size_on({gpu.fraction, gpu.bytes}, node) > kWholeGpu &&
           std::ranges::contains(pod.reservation.gpus, gpu.id);
  };
  return all.free(kSharedGpu) >= 0 && std::ranges::none_of(all.shared_gpus, overfull);
}

void check_fit(const Workbench& bench, Pod& pod, std::vector<Recall>& recalls) {
  if (!pod.planned() || still_fits(bench, pod)) return;
  const Name& node = pod.node->name;
  recalls.push_back({pod.ref, absl::StrCat("it no longer fits node ", node, ", and will be placed again.")});
  // Its own reservation pod may be what took the room, and would do so again.
  if (pod.reservation.keeps_gpus && !std::ranges::contains(pod.failed_on, node))
    pod.failed_on.push_back(node);
}

void visit_pods_below(const Queue& queue, auto visit) {
  std::ranges::for_each(queue.guarded, visit);
  std::ranges::for_each(queue.unguarded, visit);
  for (const Queue* child : queue.below) visit_pods_below(*child, visit);
}

// Only a queue that seems past a limit costs a pass over its pods.
void check_limits(const Cluster& cluster, const Queue& queue, std::vector<Recall>& recalls) {
  for (PoolId pool = 0; pool <= queue.accounts.size(); ++pool) {
    for (const auto& [resource, limit] : queue.limit_in(pool)) {
      Exact use = queue.books(pool).used[resource];
      if (use <= limit) continue;
      std::vector<const Pod*> planned;
      visit_pods_below(queue, [&](const Pod* pod) {
        if ((!pod->planned() && !only_holds_room(*pod)) || !pod->node->pools.contains(pool)) return;
        const Exact amount = cluster.load_of(*pod)[resource];
        if (only_holds_room(*pod)) use -= amount;
        if (pod->planned() && amount > 0) planned.push_back(pod);
      });
      if (use <= limit) continue;
      for (const Pod* pod : planned)
        recalls.push_back(
            {pod->ref, absl::StrCat("it would now take queue \"", queue.name, "\" past its limit.")});
    }
  }
}

}  // namespace

void Recalls::foresee(const Cluster& cluster, const Change& change) {
  if (unanswered_ == 0 || in_doubt_) return;
  in_doubt_ = std::visit(
      absl::Overload{
          [&](const Set<PodInfo>& one) { return takes_new_room(cluster, one.info); },
          [](const Replace<PodInfo>&) { return true; }, [](const Set<NodeInfo>&) { return true; },
          [](const Remove<NodeInfo>&) { return true; }, [](const Replace<NodeInfo>&) { return true; },
          [](const DeclarationChange& one) { return one.is_of_queues(); }, [](const auto&) { return false; }},
      change);
}

void Recalls::doubt_all() {
  checked_ = 0;
  in_doubt_ = true;
}

void Recalls::track(const Cluster& cluster, const Plan& plan) {
  for (const Start& start : plan.starts) unanswered_ += start.placements.size();
  for (const auto& [nominations, evictions] : plan.preemptions) {
    const GangId gang = cluster.find_pod(nominations.front().pod.uid)->gang->id;
    Purge& purge = purges_[gang];
    for (const Placement& nomination : nominations) purge.nominees.push_back(nomination.pod);
    for (const Eviction& eviction : evictions)
      purge.victims += evicted_for_.emplace(eviction.pod.uid, gang).second ? 1 : 0;
  }
}

void Recalls::settle(const Outcome& outcome) {
  if (outcome.kind < Outcome::Kind::kEvicted) {
    --unanswered_;
  } else if (const auto victim = evicted_for_.extract(outcome.pod.uid)) {
    if (--purges_.at(victim.mapped()).victims == 0) purges_.erase(victim.mapped());
  }
}

std::vector<Recall> Recalls::find(const Workbench& bench, std::span<const Start> unsent,
                                  std::span<const GangId> gangs) {
  const NodeTable& nodes = bench.cluster.nodes();
  std::vector<Recall> recalls;
  const bool in_doubt = std::exchange(in_doubt_, false) && unanswered_ > 0;
  auto check_node = [&](NodeId node) {
    for (Pod* pod : nodes[node].pods) check_fit(bench, *pod, recalls);
  };
  if (in_doubt && !nodes.journal().replay(checked_, check_node))
    std::ranges::for_each(std::views::iota(NodeId{0}, nodes.slots()), check_node);
  checked_ = nodes.journal().end();
  for (const Start& start : unsent) {
    for (const Placement& placement : start.placements) {
      if (Pod* pod = bench.cluster.find_pod(placement.pod.uid)) check_fit(bench, *pod, recalls);
    }
  }
  if (in_doubt || !unsent.empty()) {
    for (const Queue* queue : bench.cluster.queue_tree().declared())
      check_limits(bench.cluster, *queue, recalls);
  }

  for (const GangId gang : gangs.first(purges_.empty() ? 0 : gangs.size())) {
    const auto purge = purges_.find(gang);
    if (purge == purges_.end()) continue;
    std::erase_if(purge->second.nominees, [&](const PodRef& nominee) {
      const Pod* pod = bench.cluster.find_pod(nominee.uid);
      // One that is planned has a Start, which says as much to the binder. One that has lost its room has
      // lost it to a gang that counts on the same victims.
      if (pod != nullptr && (pod->waiting() || pod->planned())) return false;
      recalls.push_back({nominee});
      return true;
    });
  }
  return recalls;
}

}  // namespace muster
