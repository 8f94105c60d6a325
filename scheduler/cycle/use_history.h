// Keeps a mean of what each queue uses beyond its quota, in which older use fades by a half-life.
#pragma once

#include <optional>

#include "framework/cluster.h"
#include "framework/plan.h"

namespace muster {

class UseHistory {
 public:
  // The time since `recent` was taken counts as one in which nothing was used.
  void restore(RecentUse recent) {
    recent_ = std::move(recent);
    sampled_ = absl::InfinitePast();
  }

  const RecentUse& recent() const { return recent_; }
  absl::Time next_sample(const Cluster& cluster) const;
  // Tells the Cluster, and returns what a later leader should restore. Null if no sample was due.
  std::optional<RecentUse> sample(Cluster& cluster, absl::Time now);

 private:
  RecentUse recent_;
  absl::Time sampled_ = absl::InfinitePast();
};

}  // namespace muster
