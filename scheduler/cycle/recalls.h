// Finds the decisions that the cluster has overtaken on their way to the API server: placements whose room
// someone else has taken, and evictions for a gang that no longer waits.
#pragma once

#include <span>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "framework/plan.h"
#include "scheduler/cycle/roster.h"

namespace muster {

class Recalls {
 public:
  // Call it before the Cluster takes the change.
  void foresee(const Cluster& cluster, const Change& change);
  // The rules have changed, so any placement may be overtaken.
  void doubt_all();

  void track(const Cluster& cluster, const Plan& plan);
  void settle(const Outcome& outcome);

  bool due() const { return in_doubt_ && unanswered_ > 0; }
  // `unsent` are Starts of earlier cycles that the binder is about to get, and `gangs` those that have
  // changed.
  std::vector<Recall> find(const Workbench& bench, std::span<const Start> unsent,
                           std::span<const GangId> gangs);

 private:
  struct Purge {
    std::vector<PodRef> nominees;
    size_t victims = 0;  // Without an Outcome.
  };

  size_t unanswered_ = 0;  // Placements that the binder has.
  bool in_doubt_ = false;
  Journal::Position checked_ = 0;
  absl::flat_hash_map<GangId, Purge> purges_;
  absl::flat_hash_map<std::string, GangId> evicted_for_;  // By the victim's UID.
};

}  // namespace muster
