// One seed's run: a storm of faults, a calm in which the cluster has to come to rest, and a restart that has
// to change nothing.
#pragma once

#include <string>

#include "test/faults/stage.h"

namespace muster::faults {

struct TrialResult {
  std::string fault;  // Empty if every guarantee held.
  std::string history;
};

// The history is kept only if `verbose`.
TrialResult run_trial(uint64_t seed, Tally& tally, bool verbose);

}  // namespace muster::faults
