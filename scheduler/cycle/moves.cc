#include "scheduler/cycle/moves.h"

#include <algorithm>
#include <ranges>

#include "scheduler/cycle/consolidation.h"

namespace muster {
namespace {

// Any pod's end may make a move possible, and a search reads every pod.
constexpr absl::Duration kSearchPause = absl::Seconds(10);
// Some controllers replace a pod only once it has gone.
constexpr absl::Duration kReplacedWithin = absl::Minutes(1);

std::string placeholder_of(const std::string& uid) { return uid + "/moved"; }

}  // namespace

std::optional<Clearance> Moves::find(const Workbench& bench, Transaction& transaction, Roster& roster,
                                     DeadEnds& dead_ends) {
  if (!bench.cluster.policy().eviction.consolidates) return std::nullopt;
  const auto [next, is_due] = searches_from_.try_emplace(roster.gang->id, bench.now + kSearchPause);
  if (!is_due) {
    roster.wake_at(next->second);
    return std::nullopt;
  }
  if (dead_ends.recall(bench, roster)) return std::nullopt;
  std::optional<Clearance> clearance = find_moves(bench, transaction, roster);
  // Extenders are asked about the moves first, and then the search is repeated.
  if (clearance &&
      std::ranges::any_of(roster.ready, [](const Member& m) { return m.pod->advice != nullptr; }))
    searches_from_.erase(next);
  if (clearance) return clearance;
  roster.read.add(bench.cluster.bound_pods_changed());
  roster.read.add(bench.cluster.budgets().changed());
  dead_ends.remember(bench, roster);
  return std::nullopt;
}

void Moves::begin(Cluster& cluster, const Seat& destination, absl::Time now) {
  const Pod& pod = *destination.pod;
  moves_[pod.ref.uid] = {pod.controller.uid, pod.shape, destination.node->name, destination.reservation,
                         now + pod.grace_period + kReplacedWithin};
  cluster.apply(Set<PodInfo>{{.ref = {pod.ref.ns, pod.ref.name, placeholder_of(pod.ref.uid)},
                              .labels = pod.labels,
                              .shape = pod.shape,
                              .bound_node = destination.node->name,
                              .relations = pod.relations,
                              .priority = pod.priority,
                              .queue_name = pod.queue->name,
                              .preemptible = false,
                              .gpus = destination.reservation.gpus,
                              .placeholder = true,
                              .cards = destination.reservation.cards}});
}

void Moves::hear(Cluster& cluster, std::span<const GangId> gangs, absl::Time now) {
  std::erase_if(searches_from_, [&](const auto& gang) { return gang.second <= now; });
  for (const GangId id : gangs.first(moves_.empty() ? 0 : gangs.size())) {
    const Gang* gang = cluster.find_gang(id);
    if (gang == nullptr) continue;
    Pod& pod = *gang->members.front();
    if (!pod.waiting() || pod.reported) continue;
    const auto move = std::ranges::find_if(moves_, [&](const auto& entry) {
      return entry.second.controller == pod.controller.uid && entry.second.shape == pod.shape;
    });
    if (move == moves_.end()) continue;
    if (Node* node = cluster.nodes().find(move->second.node); node != nullptr && node->exists) {
      Transaction transaction(cluster);
      transaction.seat(
          {.pod = &pod, .node = node, .reservation = move->second.reservation, .nominated = true});
      transaction.commit();
      pod.reported = std::make_shared<Wait>(Wait{.nominated_node = node->name});
    }
    cancel(cluster, std::string(move->first));
  }
  while (next_expiry() <= now)
    cancel(cluster, std::string(std::ranges::min_element(moves_, {}, [](const auto& m) {
                                  return m.second.expires;
                                })->first));
}

void Moves::cancel(Cluster& cluster, const std::string& uid) {
  if (moves_.erase(uid) > 0) cluster.apply(Remove<PodInfo>{{.ref = {.uid = placeholder_of(uid)}}});
}

absl::Time Moves::next_expiry() const {
  absl::Time next = absl::InfiniteFuture();
  for (const Move& move : moves_ | std::views::values) next = std::min(next, move.expires);
  return next;
}

}  // namespace muster
