// muster's own labels and annotations on a pod, and the rules that this version cannot check.
#pragma once

#include <string>

#include "framework/pod.h"
#include "scheduler/cache/wire_pod.h"

namespace muster::cache {

// Fills in what the pod says of its gang, role, topology, queue, shard, run time and protection, as far
// as that is well formed, and its Membership if other objects have a say. `info.invalid` gets what is
// wrong with the keys, or else `other_problem`, or else a rule that muster would have to ignore.
void read_keys(const wire::Pod& pod, std::string other_problem, Shape& shape, PodInfo& info);

}  // namespace muster::cache
