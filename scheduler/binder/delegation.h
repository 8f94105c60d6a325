// How the binder has an extender bind a pod.
#pragma once

#include <functional>

#include <absl/status/status.h>

#include "framework/plan.h"
#include "scheduler/kube/clock.h"

namespace muster::binder {

// Answers once, later. After kUnavailable or kAborted the extender will not bind the pod any more, and after
// any other error it may.
using Delegate = std::function<kube::Handle(const Placement&, std::function<void(absl::Status)>)>;

}  // namespace muster::binder
