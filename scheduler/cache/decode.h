// API objects as the framework's values. Pure functions, which never fail: a pod that muster cannot
// schedule as written says so in `invalid`, and still counts in full where it is bound.
#pragma once

#include "framework/change.h"
#include "scheduler/cache/wire_cluster.h"
#include "scheduler/cache/wire_pod.h"

namespace muster {

PodInfo decode_pod(const wire::Pod& pod);
NodeInfo decode_node(const wire::Node& node);
NamespaceInfo decode_namespace(const wire::Namespace& ns);
RuntimeClassInfo decode_runtime_class(const wire::RuntimeClass& runtime_class);

}  // namespace muster
