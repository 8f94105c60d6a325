// What a pod requests, by Kubernetes' arithmetic.
#pragma once

#include <string>

#include "framework/resources.h"
#include "scheduler/cache/wire_pod.h"

namespace muster::cache {

struct PodRequests {
  Resources requests;   // See Shape.
  Resources scoring;    // See Shape::scoring_requests.
  std::string invalid;  // Names an amount that is no quantity, and so counts as 0.
};

PodRequests pod_requests(const wire::Pod& pod);

}  // namespace muster::cache
