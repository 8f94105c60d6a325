// Decodes volumes and what they are made from.
#pragma once

#include "scheduler/cache/kinds.h"
#include "scheduler/cache/wire_pod.h"

namespace muster::cache {

PodVolumes volumes_of(const wire::Pod& pod);
void watch_storage(Kinds& kinds);

}  // namespace muster::cache
