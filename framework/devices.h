// The cluster's devices and resource claims.
#pragma once

#include "framework/change_kinds.h"
#include "framework/news.h"
#include "framework/pod.h"

namespace muster {

struct SliceInfo {};

using DeviceChange = ChangeOf<SliceInfo>;

class Devices {
 public:
  void apply(const DeviceChange& /*change*/, News& /*news*/) {}
  // `sign` is 1 once the pod is on its node with its Reservation, and -1 before it leaves.
  void count(const Pod& /*pod*/, int /*sign*/, News& /*news*/) {}
  // Whether a write on behalf of this waiting pod has landed, which makes its gang half-bound.
  bool begun(const Pod& /*pod*/) const { return false; }
  // What to take back now that this waiting pod's gang cannot start. Adds to `read` what could change that.
  std::vector<ClaimRelease> releases_for(const Pod& /*pod*/, Topics& /*read*/) const { return {}; }
  // The GPUs that the pod's claims would add to its queue, beside its requests.
  Resources gpus_wanted(const Pod& /*pod*/) const { return {}; }
  // The GPUs that slices offer.
  Usage capacity() const { return {}; }
};

}  // namespace muster
