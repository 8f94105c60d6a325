// Looks for nodes for the members that a gang needs. "The gang fits" means that this search succeeds.
#pragma once

#include <expected>
#include <vector>

#include "framework/plan.h"
#include "scheduler/cycle/roster.h"

namespace muster {

// Places `needed` of `members`, or leaves the cluster as it is, says why, and adds to `roster.read`
// what could change the answer.
std::expected<std::vector<Placement>, Wait> place_members(const Workbench& bench, Roster& roster,
                                                          std::span<const Member> members, int needed);

}  // namespace muster
