// Decodes volumes and what they are made from.
#pragma once

#include "scheduler/cache/kinds.h"
#include "scheduler/cache/wire_pod.h"

namespace muster::cache {

inline PodVolumes volumes_of(const wire::Pod& /*pod*/) { return {}; }
inline void watch_storage(Kinds& /*kinds*/) {}

}  // namespace muster::cache
