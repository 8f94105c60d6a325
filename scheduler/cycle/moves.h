// The moves that are under way. A placeholder holds each destination until the evicted pod's replacement
// comes, which then has the first claim to it. Nothing of this outlives the process.
#pragma once

#include <map>
#include <string>

#include "scheduler/cycle/preemption.h"

namespace muster {

class Moves {
 public:
  // Searches for moves, unless consolidation is off or the gang's last search was too recent.
  std::optional<Clearance> find(const Workbench& bench, Transaction& transaction, Roster& roster,
                                DeadEnds& dead_ends);
  void begin(Cluster& cluster, const Seat& destination, absl::Time now);
  // Hands destinations to the replacements among `gangs`, and gives up those that none came for.
  void hear(Cluster& cluster, std::span<const GangId> gangs, absl::Time now);
  void cancel(Cluster& cluster, const std::string& uid);

  absl::Time next_expiry() const;

 private:
  struct Move {
    Name controller;
    std::shared_ptr<const Shape> shape;
    Name node;
    Reservation reservation;
    absl::Time expires;
  };

  std::map<std::string, Move> moves_;  // By the UID of the evicted pod.
  std::map<GangId, absl::Time> searches_from_;
};

}  // namespace muster
