// Works out where a gang could start soonest if the pods that are running ended as they say they will.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "framework/transaction.h"
#include "scheduler/cycle/roster.h"

namespace muster {

struct Forecast {
  std::vector<Seat> seats;
  absl::flat_hash_set<std::string> awaited;    // The UIDs of the pods that must end first.
  size_t open_ended = 0;                       // Those of them that may run for ever.
  absl::Time last_end = absl::InfinitePast();  // Of the others.

  bool sooner_than(const Forecast& other) const {
    return std::tuple(open_ended, last_end, awaited.size()) <
           std::tuple(other.open_ended, other.last_end, other.awaited.size());
  }
};

// Waits only for pods on the nodes of `within`, or with none for any. Null if the gang would not fit
// even then. Leaves the cluster as it is.
std::optional<Forecast> forecast_start(const Workbench& bench, Transaction& transaction, Roster& roster,
                                       std::span<const Seat> within);

// A quick test that the gang might fit if only the room that others have reserved were taken.
bool might_fit_empty(const Workbench& bench, const Roster& roster);

}  // namespace muster
