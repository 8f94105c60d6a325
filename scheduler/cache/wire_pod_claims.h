// The resource claims in the API's Pod. See scheduler/kube/wire.h.
#pragma once

#include "scheduler/cache/wire_selectors.h"

namespace muster::wire {

using PodResourceClaim = Present;
using PodResourceClaimStatus = Present;

}  // namespace muster::wire
