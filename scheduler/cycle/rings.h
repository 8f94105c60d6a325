// Breaks rings of evictions. A job that its quota does not cover can evict a teammate, be reclaimed in turn,
// and come back to evict again. Each step keeps the rules, so only a memory of the last rounds can end it.
#pragma once

#include <string>
#include <tuple>

#include <absl/container/flat_hash_map.h>

#include "scheduler/cycle/roster.h"

namespace muster {

inline constexpr std::string_view kSitsOut = " It keeps losing the room that it takes from others";

class Rings {
 public:
  // The pod's job has taken room that others had or held.
  void took(const Pod& pod, absl::Time now);
  // It has lost room for another reason than its priority, without which no ring can close.
  void lost(const Pod& pod, absl::Time now);

  // Empty if the gang may evict. Otherwise what to add to its message, and the roster wakes when it may.
  std::string objection(const Workbench& bench, Roster& roster) const;

 private:
  // What outlasts a job's pods: a namespace, and a gang's name, a controller's UID or a pod's name.
  using Job = std::tuple<Name, std::string>;
  struct Record {
    absl::Time took_at;
    absl::Time lost_at;
    bool has_room = false;
    int losses = 0;
    absl::Time evicts_from = absl::InfinitePast();

    bool stale(absl::Time now) const;
  };

  static Job job_of(const Pod& pod);

  absl::flat_hash_map<Job, Record> records_;
  size_t sweep_at_ = 0;
};

}  // namespace muster
