// Reads what a pod asks of Intel's cards, and which it has been given.
#pragma once

#include "framework/pod.h"
#include "scheduler/cache/wire_pod.h"

namespace muster::cache {

// `shape` has the pod's requests, and `info` its node. Neither changes if it asks for no Intel GPU.
void read_intel_keys(const wire::Pod& pod, Shape& shape, PodInfo& info);

}  // namespace muster::cache
