// Writes the devices chosen for a Start into its resource claims, and takes them back.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "scheduler/binder/claim_desk.h"
#include "scheduler/binder/preparation.h"

namespace muster::binder {

// Null if there is nothing to do. `placements` is valid only during the call. It fails only once none
// of its writes can still land, and it has taken back those that did.
std::unique_ptr<Preparation> allocate_claims(ClaimDesk& desk, std::span<const Placement> placements,
                                             const Preparation::OnDone& on_done);

class ClaimReleaser {
 public:
  explicit ClaimReleaser(ClaimDesk& desk);
  ~ClaimReleaser();

  // The same release may be asked for many times.
  void release(const ClaimRelease& release);
  // The pod has been placed again, so what is not yet sent for it must not be.
  void cancel(const PodRef& pod);

 private:
  class Job;

  ClaimDesk& desk_;
  std::map<std::pair<std::string, Name>, std::unique_ptr<Job>> jobs_;  // By the UIDs of pod and claim.
};

}  // namespace muster::binder
