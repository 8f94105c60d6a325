// Decodes resource claims and the devices that they ask for.
#pragma once

#include "scheduler/cache/kinds.h"
#include "scheduler/cache/wire_pod.h"

namespace muster::cache {

inline PodClaims claims_of(const wire::Pod& /*pod*/) { return {}; }
inline void watch_devices(Kinds& /*kinds*/) {}

}  // namespace muster::cache
