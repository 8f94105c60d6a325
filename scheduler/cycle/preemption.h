// Looks for pods whose going would let a gang start. Victims are tried in the order of Victims::units
// until the gang fits, and then each that it can do without is put back.
#pragma once

#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "framework/plan.h"
#include "framework/transaction.h"
#include "scheduler/cycle/roster.h"

namespace muster {

struct Clearance {
  struct Victim {
    Pod* pod;
    std::string why;
  };

  std::vector<Seat> seats;      // Of the gang's members, once the room is free.
  std::vector<Victim> victims;  // None if pods that are leaving anyway free enough.
  std::vector<Pod*> displaced;  // Nominated pods that lose the room held for them.
};

// The lone pods that found no clearance in this cycle, by all that a search reads of them: shape,
// scheduler, shard, queue, priority and whether preemptible. Each has the Topics and alarm that it left.
using DeadEnds =
    absl::flat_hash_map<std::tuple<const Shape*, Name, Name, const Queue*, int32_t, bool>, Roster>;

// For a gang below its minimum that could not start. Leaves the cluster as it is, and adds to the
// roster's Topics and alarm what could change the answer.
std::optional<Clearance> find_clearance(const Workbench& bench, Transaction& transaction, Roster& roster,
                                        DeadEnds& dead_ends);

// Whether the gang, lifted from the seats that it `held`, cannot start yet and will fit just there once
// the pods that are leaving those nodes have gone. Far cheaper than a new search.
bool still_clearing(const Workbench& bench, Transaction& transaction, Roster& roster,
                    std::span<const Seat> held);

}  // namespace muster
