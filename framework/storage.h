// The cluster's volumes and claims.
#pragma once

#include "framework/change_kinds.h"
#include "framework/news.h"
#include "framework/pod.h"

namespace muster {

struct VolumeInfo {};

using StorageChange = ChangeOf<VolumeInfo>;

class Storage {
 public:
  void apply(const StorageChange& /*change*/, News& /*news*/) {}
  // `sign` is 1 once the pod is on its node with its Reservation, and -1 before it leaves.
  void count(const Pod& /*pod*/, int /*sign*/, News& /*news*/) {}
  // Whether a write on behalf of this waiting pod has landed, which makes its gang half-bound.
  bool begun(const Pod& /*pod*/) const { return false; }
};

}  // namespace muster
