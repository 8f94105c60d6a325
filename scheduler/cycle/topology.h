// Where to try a gang that keeps to one value of a node label, and in what order.
#pragma once

#include <span>
#include <vector>

#include "scheduler/cycle/roster.h"

namespace muster {

// Lists of nodes. A member goes to the first list that has room for it.
using Area = std::vector<std::vector<const Node*>>;

// The areas that might hold `needed` of `members`, the best first: that of the members already placed,
// then the tightest that holds them all. Each lies within one required domain. Single preferred domains
// come before areas that fill several in turn. If none might, it is the one that comes closest.
std::vector<Area> areas_for(const Workbench& bench, const Roster& roster, std::span<const Member> members,
                            int needed);

}  // namespace muster
