// Times the gangs that have started and are below their minimum, and marks them lapsed once that has
// lasted longer than the grace period. The same count marks those that have members to spare.
#pragma once

#include <set>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/time/time.h>

#include "framework/cluster.h"

namespace muster {

class GracePeriods {
 public:
  // Adds to `news` the gangs that lapse, and the nodes on which their room may now be taken.
  void hear(Cluster& cluster, News& news, absl::Time now);

  absl::Time next_lapse(const Cluster& cluster) const;
  const std::set<GangId>& lapsed() const { return lapsed_; }

 private:
  void update(Cluster& cluster, GangId id, News& news, absl::Time now);

  std::set<std::pair<absl::Time, GangId>> running_;  // By when each fell short.
  absl::flat_hash_map<GangId, absl::Time> entries_;  // Finds the entry of a gang that has gone.
  std::set<GangId> lapsed_;
};

}  // namespace muster
