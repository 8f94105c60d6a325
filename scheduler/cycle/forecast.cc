#include "scheduler/cycle/forecast.h"

#include <algorithm>
#include <deque>

#include <absl/container/flat_hash_set.h>

#include "scheduler/cycle/victims.h"

namespace muster {
namespace {

struct Occupant {
  Pod* pod;
  absl::Time ends;
  double node_load = 0;  // Of the pods on its node that may run for ever.
};

// Those that say when they end come first, by that time. The others go node by node, the emptiest first.
std::vector<Occupant> occupants_of(const Workbench& bench, Roster& roster, std::span<const Seat> within) {
  absl::flat_hash_set<const Node*> chosen;
  for (const Seat& seat : within) chosen.insert(seat.node);
  const Queue* limiting = within.empty() || is_limited(bench, roster)
                              ? &limiting_queue(*roster.ready.front().pod->queue)
                              : nullptr;
  auto counts_to_limit = [&](const Pod& pod) {
    return limiting != nullptr && pod.queue != nullptr &&
           common_depth(*limiting, *pod.queue) == limiting->depth;
  };
  const std::optional<Contender> contender = contender_for(bench, roster);
  auto evictable = [&](const Pod& pod) {
    return contender && pod.gang != nullptr && pod.priority < contender->priority &&
           (pod.queue == roster.ready.front().pod->queue || !pod.queue->declared) &&
           !is_protected(bench.cluster, pod) && !(pod.queue->min_runtime > absl::ZeroDuration());
  };
  auto end_of = [&](const Pod& pod) {
    const std::optional<absl::Duration> runtime = runtime_of(pod);
    if (evictable(pod)) return absl::InfinitePast();
    if (!runtime || pod.overdue) return absl::InfiniteFuture();
    return std::min(pod.bound_at, bench.now) + *runtime + pod.grace_period;
  };

  std::vector<Occupant> occupants;
  for (const Node* node : bench.cluster.nodes().by_name()) {
    const bool whole = within.empty() || chosen.contains(node);
    if (!whole && limiting == nullptr) continue;
    const size_t first = occupants.size();
    Load load;
    for (Pod* pod : node->pods) {
      if (pod->gang == roster.gang || pod->reserved || pod->departing() || is_tied_to_node(*pod)) continue;
      if (!whole && !counts_to_limit(*pod)) continue;
      occupants.push_back({pod, end_of(*pod)});
      if (occupants.back().ends == absl::InfiniteFuture()) load.add(pod->load());
    }
    const double share = dominant_share(load, bench.cluster.nodes().capacity());
    for (Occupant& occupant : std::span(occupants).subspan(first)) occupant.node_load = share;
  }
  const std::span<const uint32_t> ranks = bench.cluster.nodes().name_ranks();
  std::ranges::sort(occupants, {}, [&](const Occupant& o) {
    return std::tuple(o.ends, o.node_load, ranks[o.pod->node->id], o.pod->created,
                      std::string_view(o.pod->ref.uid));
  });
  return occupants;
}

}  // namespace

std::optional<Forecast> forecast_start(const Workbench& bench, Transaction& transaction, Roster& roster,
                                       std::span<const Seat> within) {
  const std::vector<Occupant> occupants = occupants_of(bench, roster, within);
  std::deque<VictimGroup> groups;
  absl::flat_hash_map<const VictimGroup*, absl::Time> ends;
  std::optional<Vacancy> vacancy =
      find_vacancy(bench, transaction, roster, [&]() -> std::optional<VictimUnit> {
        if (groups.size() == occupants.size()) return std::nullopt;
        const Occupant& next = occupants[groups.size()];
        const VictimGroup& group =
            groups.emplace_back(VictimGroup{.seats = {Seat::of(*next.pod)}, .may_go_whole = true});
        ends[&group] = next.ends;
        return VictimUnit{&group, group.seats};
      });
  if (!vacancy) return std::nullopt;

  Forecast forecast{.seats = std::move(vacancy->seats)};
  for (const Vacancy::Loss& loss : vacancy->losses) {
    forecast.awaited.insert(loss.seats.front().pod->ref.uid);
    if (const absl::Time end = ends.at(loss.group); end == absl::InfiniteFuture()) {
      ++forecast.open_ended;
    } else {
      forecast.last_end = std::max(forecast.last_end, end);
    }
  }
  return forecast;
}

bool might_fit_empty(const Workbench& bench, const Roster& roster) {
  absl::flat_hash_map<const Shape*, int64_t> unseated;
  for (const Member& member : roster.ready) ++unseated[member.pod->shape.get()];
  int64_t room = 0;
  for (const Member& member : roster.ready) {
    const Shape& shape = *member.pod->shape;
    const int64_t members = std::exchange(unseated[&shape], 0);
    if (members == 0) continue;
    const Ranking& ranking = bench.chooser.ranking(member);
    int64_t copies = 0;
    for (const Node* node : bench.cluster.nodes().by_name()) {
      if (copies >= members) break;
      if (!ranking.could_fit(node->id)) continue;
      Usage freed = node->requested;
      for (const Pod* pod : node->nominated > 0 ? std::span(node->pods) : std::span<Pod* const>()) {
        if (pod->reserved) freed.add(pod->shape->requests, -1);
      }
      copies += copies_that_fit(shape, *node, freed);
    }
    room += std::min(copies, members);
  }
  return room >= roster.missing;
}

}  // namespace muster
