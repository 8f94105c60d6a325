// Pods that start together. A pod without a gang's name is a gang of one.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "framework/news.h"
#include "framework/pod.h"

namespace muster {

// The most pods that can start together, and the most that an indexed Job can run at once.
inline constexpr int kMaxGangSize = 100'000;

struct Gang {
  GangId id = 0;
  Name ns;
  Name name;  // Empty for a lone pod.
  Name run;
  std::vector<Pod*> members;  // In no order, and in any phase.
  // Since when some members have been bound, but too few; and whether that is longer than the grace period.
  std::optional<absl::Time> short_since;
  bool lapsed = false;
  // It may hold room from the first time on, and take over another gang's hold from the second.
  absl::Time reserves_from = absl::InfinitePast();
  absl::Time displaces_from = absl::InfinitePast();
  absl::Time moves_from = absl::InfinitePast();  // Until then, the room that it holds stays where it is.
};

// How far a gang, or one role in it, is from its minimum.
struct Headcount {
  int minimum = 0;    // 0 if no member states one.
  int placed = 0;     // Planned or bound, and neither ended nor leaving.
  int planned = 0;    // Of those placed.
  int succeeded = 0;  // Only those of the present run.
  int gated = 0;
  int unplaced = 0;  // Waiting or gated.

  int lacking() const { return std::max(0, minimum - placed - succeeded); }
  // How many are bound or have succeeded beyond the minimum. Below 0 for too few.
  int surplus() const { return placed - planned + succeeded - minimum; }
};

// Its minimum is at least the sum of its roles'.
struct Census : Headcount {
  std::vector<Pod*> waiting;        // Oldest first.
  std::map<Name, Headcount> roles;  // Those that have a minimum.

  // How many more must be placed, for the gang and for each role.
  int missing() const;
};

Census take_census(const Gang& gang);

}  // namespace muster
