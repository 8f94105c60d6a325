// Placements between the cycle that makes them and the Outcome that settles them. A Start that counts
// on earlier members of its gang is kept back until those are bound, so it never runs without them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "framework/news.h"
#include "framework/plan.h"

namespace muster {

class Dispatch {
 public:
  // `required` if the gang is below its minimum without these placements.
  void add(GangId gang, Start start, bool required);
  // Returns the pods that were kept back for members that have now failed. They were never sent.
  std::vector<PodRef> settle(const Outcome& outcome);

  bool has_ready() const { return !ready_.empty(); }
  const std::vector<Start>& ready() const { return ready_; }
  std::vector<Start> take_ready() { return std::exchange(ready_, {}); }
  // Placements that have no Outcome yet, sent or not. Those that an extender binds are left out, so that a
  // slow one holds up no others.
  size_t outstanding() const { return outstanding_ - delegated_.size(); }

 private:
  struct Flight {
    size_t unsettled = 0;  // Required placements.
    bool failed = false;
    std::vector<std::pair<Start, bool>> kept_back;
  };

  std::vector<Start> ready_;
  absl::flat_hash_map<GangId, Flight> flights_;
  absl::flat_hash_map<std::string, GangId> required_;  // By the pod's UID.
  size_t outstanding_ = 0;
  absl::flat_hash_set<std::string> delegated_;  // UIDs.
};

}  // namespace muster
