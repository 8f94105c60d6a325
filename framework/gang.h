// Pods that start together. A pod without a gang's name is a gang of one.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "framework/news.h"
#include "framework/pod.h"

namespace muster {

struct Gang {
  GangId id = 0;
  Name ns;
  Name name;  // Empty for a lone pod.
  Name run;
  std::vector<Pod*> members;  // In no order, and in any phase.
  // Since when some members have been bound, but too few; and whether that is longer than the grace period.
  std::optional<absl::Time> short_since;
  bool lapsed = false;
};

// How far a gang is from its minimum.
struct Census {
  int minimum = 0;  // 0 if no member states one.
  int placed = 0;   // Planned or bound, and neither ended nor leaving.
  int planned = 0;  // Of those placed.
  int gated = 0;
  int succeeded = 0;          // Only those of the present run.
  std::vector<Pod*> waiting;  // Oldest first.

  int missing() const { return std::max(0, minimum - placed - succeeded); }
};

Census take_census(const Gang& gang);

}  // namespace muster
