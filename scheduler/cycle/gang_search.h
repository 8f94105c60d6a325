// Looks for nodes for the members that a gang needs. "The gang fits" means that this search succeeds.
#pragma once

#include <optional>
#include <span>

#include "framework/transaction.h"
#include "scheduler/cycle/roster.h"

namespace muster {

// Places `needed` of `members` in the Transaction, or leaves it as it is.
bool try_members(const Workbench& bench, Transaction& transaction, Roster& roster,
                 std::span<const Member> members, int needed);

// The same, but on failure says why.
std::optional<Wait> place_members(const Workbench& bench, Transaction& transaction, Roster& roster,
                                  std::span<const Member> members, int needed);

}  // namespace muster
