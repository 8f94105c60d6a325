// Looks for evictions that the rules allow and that would let a gang start.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "framework/plan.h"
#include "framework/transaction.h"
#include "scheduler/cycle/retries.h"

namespace muster {

struct Clearance {
  struct Victim {
    Pod* pod;
    std::string why;
    std::optional<Seat> destination;  // Of its replacement, if it is only moved.
    Ground ground = Ground::kNone;
  };

  std::vector<Seat> seats;      // Of the gang's members, once the room is free.
  std::vector<Victim> victims;  // None if pods that are leaving anyway free enough.
  std::vector<Seat> displaced;  // Of nominated pods that lose the room held for them.
  std::vector<Pod*> reclaimed;  // Those of both that go for another reason than their priority.
};

// For a gang below its minimum that could not start. `reserved` is the room that it holds for having
// waited long. Leaves the cluster as it is, and adds to the roster's Topics and alarm what could change
// the answer.
std::optional<Clearance> find_clearance(const Workbench& bench, Transaction& transaction, Roster& roster,
                                        std::span<const Seat> reserved, DeadEnds& dead_ends,
                                        Retries& retries);

// Whether the gang, lifted from the seats that it `held`, cannot start yet and will fit just there once
// the pods that are leaving those nodes have gone. Far cheaper than a new search.
bool still_clearing(const Workbench& bench, Transaction& transaction, Roster& roster,
                    std::span<const Seat> held);

}  // namespace muster
