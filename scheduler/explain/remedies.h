// Finds, by trying them, which Adjustments start a gang, and the least of each that does.
#pragma once

#include <vector>

#include "scheduler/explain/adjustments.h"

namespace muster::explain {

struct Candidates {
  Bundle admission;  // Tried with each of the alternatives.
  // The least drastic first. Of each group, only the first Bundle that works is kept.
  std::vector<std::vector<Bundle>> alternatives;
};

// Fills in `remedies` and `complete`.
void find_remedies(Sandbox& sandbox, const Candidates& candidates, Explanation& explanation);

// Applies all of each.
Variation with_all(const Sandbox& sandbox, const Bundle& bundle);

}  // namespace muster::explain
