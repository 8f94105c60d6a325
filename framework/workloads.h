// The selectors of Services and controllers, by which pods are spread by default.
#pragma once

#include "framework/change_kinds.h"
#include "framework/news.h"
#include "framework/pod.h"

namespace muster {

struct ServiceInfo {};

using WorkloadChange = ChangeOf<ServiceInfo>;

class Workloads {
 public:
  void apply(const WorkloadChange& /*change*/, News& /*news*/) {}
};

}  // namespace muster
