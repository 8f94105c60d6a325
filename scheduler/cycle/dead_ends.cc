#include "scheduler/cycle/dead_ends.h"

#include <algorithm>

namespace muster {

std::optional<GangKind> kind_of(const Workbench& bench, const Roster& roster) {
  const auto& [first, shard] = roster.ready.front();
  auto alike = [&](const Member& m) {
    return m.pod->shape == first->shape && m.shard == shard && m.pod->priority == first->priority &&
           m.pod->scheduler == first->scheduler && m.pod->preemptible == first->preemptible &&
           !bench.chooser.reads_other_nodes(m);
  };
  if (roster.half_bound || std::ssize(roster.ready) != roster.missing || was_nominated(roster) ||
      !roster.pins.empty() || !std::ranges::all_of(roster.ready, alike)) {
    return std::nullopt;
  }
  return GangKind(first->shape, first->scheduler, shard, first->queue->name, first->priority,
                  first->preemptible, roster.missing, roster.topology.required);
}

bool DeadEnds::recall(const Workbench& bench, Roster& roster) {
  const std::optional<GangKind> kind = known_.empty() ? std::nullopt : kind_of(bench, roster);
  const auto known = kind ? known_.find(*kind) : known_.end();
  if (known != known_.end()) roster.watch_too(known->second);
  return known != known_.end();
}

void DeadEnds::remember(const Workbench& bench, const Roster& roster) {
  if (const std::optional<GangKind> kind = kind_of(bench, roster)) known_[*kind].watch_too(roster);
}

}  // namespace muster
