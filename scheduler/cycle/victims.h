// Whom a waiting gang may evict, and in what order.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "framework/transaction.h"
#include "scheduler/cycle/roster.h"

namespace muster {

// Pods that stand or fall together: a gang's bound members, a gang's nominations, or a lone pod.
struct VictimGroup {
  std::vector<Seat> seats;  // The first to go first.
  int surplus = 0;          // How many may go while the rest run on.
  bool may_go_whole = false;

  bool may_lose(size_t count) const {
    return std::cmp_less_equal(count, surplus) || (may_go_whole && count == seats.size());
  }
};

// Seats of one group that are tried together: an elastic member, or all that are not.
struct VictimUnit {
  size_t group;
  size_t begin;
  size_t end;
};

struct Victims {
  std::vector<Pod*> leaving;  // Their room comes free without an eviction.
  std::vector<VictimGroup> groups;
  std::vector<VictimUnit> units;  // Lowest priority first, then elastic before whole, then youngest.
};

// False once the pod has outlived its grace period by a minute, which the roster's alarm is set for.
bool expected_to_leave(const Pod& pod, absl::Time now, Roster& roster);

class VictimRules {
 public:
  // Adds to the roster's Topics and alarm whatever could make a protected pod a victim.
  VictimRules(const Workbench& bench, Roster& roster, int32_t priority);

  // Null if the gang would not fit even with every possible victim gone. With `whole_queue`, pods of its
  // queue count wherever they run, because its limit is in the way.
  std::optional<Victims> collect(bool whole_queue);

  // Whether `pod` may go because of its priority, rather than because its gang has lapsed.
  bool outranks(const Pod& pod) const;
  // Those of `pods` that no budget is left for, once the ones before them have gone.
  std::vector<Pod*> over_budget(std::span<Pod* const> pods);
  // collect() will pass over this pod.
  void protect(const Pod& pod) { protected_.insert(&pod); }

 private:
  enum class Fate { kStays, kLeaves, kMayGo };

  Fate fate(const Pod& pod);
  Fate fate_of_leaving(const Pod& pod);
  bool is_forfeit(const Gang* gang);
  bool is_shielded(const Pod& pod);
  int64_t room_for_members(const Node& node);
  void add_group(Victims& victims, Pod& first, const absl::flat_hash_set<const Pod*>& in_the_way);

  const Workbench& bench_;
  Roster& roster_;
  const int32_t priority_;
  const Queue* queue_;
  bool holds_room_;
  std::vector<Member> one_of_each_shape_;
  absl::flat_hash_set<const Pod*> protected_;
  absl::flat_hash_map<const Gang*, bool> forfeit_;
};

}  // namespace muster
