#include <cstdlib>
#include <iostream>

#include <absl/log/globals.h>
#include <absl/strings/numbers.h>
#include <catch2/catch_test_macros.hpp>

#include "test/faults/trial.h"

namespace muster::faults {
namespace {

constexpr uint64_t kSeeds = 200;

uint64_t from_environment(const char* name, uint64_t otherwise) {
  const char* text = std::getenv(name);
  if (text != nullptr) REQUIRE(absl::SimpleAtoi(text, &otherwise));
  return otherwise;
}

TrialResult play(uint64_t seed, Tally& tally, bool verbose = false) {
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  TrialResult result = run_trial(seed, tally, verbose);
  if (!result.fault.empty()) {
    FAIL_CHECK(result.fault << "\nReplay it with: MUSTER_FIRST_SEED=" << seed
                            << " MUSTER_SEEDS=1 build/test-faults [seeds]");
  }
  return result;
}

}  // namespace

TEST_CASE("no fault breaks a guarantee", "[seeds]") {
  const uint64_t first = from_environment("MUSTER_FIRST_SEED", 1);
  const uint64_t seeds = from_environment("MUSTER_SEEDS", kSeeds);
  Tally tally;
  for (uint64_t seed = first; seed < first + seeds; ++seed)
    std::cout << play(seed, tally, seeds == 1).history;
  for (const auto& [what, times] : tally) std::cout << what << ": " << times << "\n";
  constexpr size_t kFaultsAndChecks = 28;
  if (seeds >= kSeeds) CHECK(tally.size() == kFaultsAndChecks);
}

TEST_CASE("the seeds that have found a fault pass") {
  Tally tally;
  play(339, tally);  // Evictions were recalled from a gang that had taken over their room, again and again.
  for (const uint64_t ring_of_holds : {431, 840, 1059}) play(ring_of_holds, tally);
  play(1729, tally);  // A gang under a limit slept through the lapse of its teammate.
  // A budget's status was taken to reflect evictions that came after it.
  for (const uint64_t stale_budget : {2354, 2600, 2779, 3655, 4008}) play(stale_budget, tally);
  play(390, tally);    // A victim that went by itself stayed charged to its budget.
  play(10865, tally);  // A nomination that landed late was never cleared.
  for (const uint64_t ring_of_evictions : {6891, 7102, 9928}) play(ring_of_evictions, tally);
  for (const uint64_t wandering_hold : {4492, 7271, 12884}) play(wandering_hold, tally);
  // A later turn of the cycle ended a hold that a gang had evicted around.
  for (const uint64_t later_turn : {5401, 13614}) play(later_turn, tally);
  CHECK(tally["checked: Bindings"] > 0);
}

TEST_CASE("a seed replays step for step") {
  Tally tally;
  for (uint64_t seed = 1; seed <= 10; ++seed) {
    INFO("seed " << seed);
    CHECK((play(seed, tally, true).history == play(seed, tally, true).history));
  }
}

}  // namespace muster::faults
