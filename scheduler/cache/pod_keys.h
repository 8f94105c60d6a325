// muster's own labels and annotations on a pod, and the rules that this version cannot check.
#pragma once

#include <string>

#include "framework/pod.h"
#include "scheduler/cache/wire_pod.h"

namespace muster::cache {

// Fills in what the pod says of its gang, role, topology, queue, shard, run time and protection, as far
// as that is well formed. What is wrong goes in `info.invalid`.
void read_keys(const wire::Pod& pod, PodInfo& info);

// A rule of Kubernetes or of another scheduler that the pod needs and muster would ignore, or nothing.
std::string unchecked_rule(const wire::Pod& pod, const Resources& requests);

}  // namespace muster::cache
