// Lets one failed search answer for all like gangs in a cycle.
#pragma once

#include <memory>
#include <optional>
#include <tuple>

#include <absl/container/flat_hash_map.h>

#include "scheduler/cycle/roster.h"

namespace muster {

// All that a search reads of a gang whose members are alike.
using GangKind = std::tuple<std::shared_ptr<const Shape>, Name, Name, Name, int32_t, bool, int, Name>;

// Null if no other gang could stand for this one.
std::optional<GangKind> kind_of(const Workbench& bench, const Roster& roster);

class DeadEnds {
 public:
  // Whether a like gang has failed. The roster then watches what that one does.
  bool recall(const Workbench& bench, Roster& roster);
  void remember(const Workbench& bench, const Roster& roster);

 private:
  absl::flat_hash_map<GangKind, Roster> known_;  // Each has only Topics and an alarm.
};

}  // namespace muster
