// Reads a pod's share of a GPU and the devices that it was given, in muster's keys and KAI's.
#pragma once

#include "framework/pod.h"
#include "scheduler/cache/keys.h"

namespace muster::cache {

// A fault goes to the Keys' problem, and the share then reads as whole devices.
GpuShare read_gpu_share(const Keys& keys);

// Fills in `shape.share`, and for a bound pod its devices and whether it may be a reservation pod.
void read_gpu_keys(const kube::ObjectMeta& metadata, const Keys& keys, Shape& shape, PodInfo& info);

}  // namespace muster::cache
