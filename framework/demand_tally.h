// Counts the pods that arrive and end, forgets old ones, and says when a new Demand is worth its cost.
#pragma once

#include <vector>

#include <absl/container/flat_hash_map.h>

#include "framework/demand.h"
#include "framework/pod.h"

namespace muster {

class DemandTally {
 public:
  // Until it has started it ignores all else, so a cluster without GPUs pays nothing.
  bool started() const { return started_; }
  // The order of `pods` has no effect.
  void start(const std::vector<const Pod*>& pods);

  void count_arrival(const Pod& pod);
  // Of a pod that is about to leave its node for good.
  void count_ending(const Pod& pod);

  // Every cached score goes with the old Demand, so a larger cluster is due less often.
  bool due(const NodeTable& nodes) const;
  Demand conclude(const NodeTable& nodes);

  size_t shapes() const { return with_gpus_.sightings.size() + without_.sightings.size(); }

 private:
  struct Counts {
    void add(const std::shared_ptr<const Shape>& shape, double pods);
    // Puts the commonest first, and of those alike the first seen.
    void sort();
    // Ages the counts by the arrivals since the last time, and drops the rarest. Returns the factor.
    double fade();

    std::vector<Sighting> sightings;
    absl::flat_hash_map<const Shape*, size_t> index;
    double total = 0;
    double recent = 0;  // The part of `total` that has not faded yet.
  };

  Counts& counts_for(const Shape& shape) { return wants_gpus(shape) ? with_gpus_ : without_; }

  bool started_ = false;
  Counts with_gpus_;
  Counts without_;
  double endings_ = 0;  // Of pods with GPUs. They fade as those do.
  double recent_endings_ = 0;
  double capacity_ = 0;  // In GPUs, at the last conclusion.
};

}  // namespace muster
