// Looks for the fewest pods to move so that a waiting gang fits. A move is an eviction: the pod's controller
// makes a new one, for which there must be room elsewhere.
#pragma once

#include <optional>

#include "scheduler/cycle/preemption.h"

namespace muster {

// Leaves the cluster as it is. Each victim has a destination.
std::optional<Clearance> find_moves(const Workbench& bench, Transaction& transaction, Roster& roster);

}  // namespace muster
