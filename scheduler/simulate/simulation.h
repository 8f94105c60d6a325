// Runs the daemon's Engine on a virtual clock, and carries out its Plans as an API server would.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "framework/profile.h"
#include "scheduler/simulate/input.h"
#include "scheduler/simulate/timeline.h"

namespace muster::simulate {

struct Result {
  struct Entry {
    std::string pod;          // `namespace/name`
    std::string detail;       // A placement's node, or else the message.
    std::vector<GpuId> gpus;  // That a placed pod shares.
  };
  struct QueueUse {
    int placed = 0;
    int waiting = 0;
    int evicted = 0;
    double gpus = 0;  // At the end, or in a replay the mean over time.
    // Of its own pods, in the samples' unit. At the end, or in a replay the mean of the samples.
    double used = 0;
    double share = 0;
    double share_received = 0;  // The part of `used` that was within the share.
  };

  std::vector<Entry> placements;  // These two are in the order of their decisions.
  std::vector<Entry> evictions;
  std::vector<Entry> waiting;  // By name.

  Usage capacity;
  Amounts<double> allocated;  // At the end, or in a replay the mean over time.
  std::map<Name, QueueUse> queues;
  // Of a replay.
  absl::Duration span;
  Exact peak_gpus;
  // Shortest first. In a replay, of the pods that were placed. Where the clock stands still, the ages of
  // those left waiting.
  std::vector<absl::Duration> waits;

  std::vector<Sample> samples;  // Of a replay or a fill. The last is of the end.

  std::vector<std::string> notices;
};

// A trace's pods name no scheduler, and are given the policy's first. `on_progress` is told
// now and then how many pods have arrived, and how many have been placed.
Result run(const Input& input, Policy policy, Profiles profiles,
           const std::function<void(size_t arrived, size_t placed)>& on_progress);

}  // namespace muster::simulate
