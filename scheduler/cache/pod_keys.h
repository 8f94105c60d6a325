// muster's own labels and annotations on a pod, and the rules that this version cannot check.
#pragma once

#include <string>

#include "framework/pod.h"
#include "scheduler/cache/wire_pod.h"

namespace muster::cache {

// Fills in the pod's gang, minimum, queue, shard and whether it is preemptible, as far as they are
// well formed. Returns what is wrong with the keys, or nothing.
std::string read_keys(const kube::ObjectMeta& metadata, PodInfo& info);

// A rule of Kubernetes or of another scheduler that the pod needs and muster would ignore, or nothing.
std::string unchecked_rule(const wire::Pod& pod, const Resources& requests);

}  // namespace muster::cache
