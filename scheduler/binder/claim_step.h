// Writes the devices chosen for a Start into its resource claims, and takes them back.
#pragma once

#include "scheduler/binder/preparation.h"

namespace muster::binder {

// Null if there is nothing to do. `placements` is valid only during the call.
inline std::unique_ptr<Preparation> allocate_claims(kube::Transport& /*transport*/, kube::Clock& /*clock*/,
                                                    std::span<const Placement> /*placements*/,
                                                    const Preparation::OnDone& /*on_done*/) {
  return nullptr;
}

class ClaimReleaser {
 public:
  ClaimReleaser(kube::Transport& /*transport*/, kube::Clock& /*clock*/) {}

  // The same release may be asked for many times.
  void release(const ClaimRelease& /*release*/) {}
  // The pod has been placed again, so what is not yet sent for it must not be.
  void cancel(const PodRef& /*pod*/) {}
};

}  // namespace muster::binder
