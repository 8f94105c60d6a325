// Looks for pods whose going would let a gang start. Victims are tried in the order of Victims::units
// until the gang fits, and then each that it can do without is put back.
#pragma once

#include <optional>
#include <vector>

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

// For a gang below its minimum that could not start. Leaves the cluster as it is, and adds to the
// roster's Topics and alarm what could change the answer.
std::optional<Clearance> find_clearance(const Workbench& bench, Transaction& transaction, Roster& roster);

}  // namespace muster
