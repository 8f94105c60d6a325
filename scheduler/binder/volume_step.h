// Writes the volumes chosen for a Start, and waits until every claim is bound.
#pragma once

#include "scheduler/binder/preparation.h"

namespace muster::binder {

// Null if there is nothing to do. `placements` is valid only during the call.
std::unique_ptr<Preparation> bind_volumes(kube::Transport& transport, kube::Clock& clock,
                                          std::span<const Placement> placements,
                                          const Preparation::OnDone& on_done);

}  // namespace muster::binder
