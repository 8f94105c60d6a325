// Yields the units that a gang may evict, the cheapest first, by merging the queues' own lines. It reads
// no further than it is asked to.
#pragma once

#include <deque>
#include <optional>
#include <tuple>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "scheduler/cycle/victims.h"

namespace muster {

class VictimStream {
 public:
  VictimStream(const Cluster& cluster, VictimRules& rules, int32_t priority);

  // Held room first, then the lowest priority, then elastic members before whole gangs, then the youngest.
  // Units that their queue cannot give up beside the earlier ones come last: they may serve instead.
  std::optional<VictimUnit> next();
  // Whether it may yield a pod that counts toward `queue`.
  bool reaches(const Queue& queue) const;
  int64_t pods_read() const { return pods_read_; }

 private:
  // Holds a pod and no iterator, since searches lift pods between calls.
  struct Cursor {
    Pod* pod;
    const EvictionLine* line;  // Null for a single pod.
    bool by_priority_only;
  };

  struct Pending {
    VictimUnit unit;
    bool whole;
  };

  static bool is_later(const Cursor& a, const Cursor& b) { return EvictionOrder()(b.pod, a.pod); }
  static bool is_dearer(const Pending& a, const Pending& b);
  void push(EvictionLine::const_iterator at, const EvictionLine& line, bool by_priority_only);
  void read_one_pod();
  std::optional<VictimUnit> next_in_order();

  VictimRules& rules_;
  const int32_t priority_;
  std::vector<Cursor> cursors_;  // These two are heaps.
  std::vector<Pending> pending_;
  absl::flat_hash_set<std::tuple<const void*, bool, const Queue*>> grouped_;
  std::deque<VictimUnit> beyond_allowance_;
  int64_t pods_read_ = 0;
};

}  // namespace muster
