// Finds the pods whose going would let a gang start. Units are taken in the order given until the gang
// fits, and then each that it can do without is put back. The cost is that of the units taken, not of
// the cluster.
#pragma once

#include <optional>
#include <vector>

#include <absl/functional/function_ref.h>

#include "scheduler/cycle/roster.h"
#include "scheduler/cycle/victim_groups.h"

namespace muster {

struct Vacancy {
  struct Loss {
    const VictimGroup* group;
    std::vector<Seat> seats;
  };

  std::vector<Seat> seats;   // Of the gang's members, once the room is free.
  std::vector<Loss> losses;  // The cheapest first. None if departing pods free enough.
};

// Leaves the cluster as it is, and calls `next_unit` only while it is so. That returns null at the end.
std::optional<Vacancy> find_vacancy(const Workbench& bench, Transaction& transaction, Roster& roster,
                                    absl::FunctionRef<std::optional<VictimUnit>()> next_unit);

// Whether the queue would refuse the ready members all together, once its departing pods have gone.
bool is_limited(const Workbench& bench, Roster& roster);

// The topmost queue at or above this one that has a limit, or else this one.
const Queue& limiting_queue(const Queue& queue);

}  // namespace muster
