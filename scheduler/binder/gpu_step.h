// Waits until each shared GPU of a Start is reserved, and puts the GPUs' IDs in the members' annotations.
#pragma once

#include <deque>

#include "scheduler/binder/preparation.h"

namespace muster::binder {

// Reserves one of a Placement's devices. It answers once, later, with the ID or with words for the pod's
// status.
using IdentifyGpu = std::function<kube::Handle(const Placement&, const GpuId&,
                                               std::function<void(absl::StatusOr<std::string>)>)>;

// Null if there is nothing to do. It writes to `placements` as it ends, so they must stay as they are till
// then.
std::unique_ptr<Preparation> reserve_gpus(const IdentifyGpu& identify, std::deque<Placement>& placements,
                                          const Preparation::OnDone& on_done);

}  // namespace muster::binder
