// Stands in for every node's kubelet: a bound pod becomes Running and Ready, and a deleted one goes.
#pragma once

#include <memory>

#include "scheduler/kube/kubeconfig.h"

namespace muster::launcher {

// A pod annotation: how long the pod takes to stop once deleted, such as "1.5s". The default is 0.
inline constexpr const char* kLingerAnnotation = "test.muster.scheduler/linger";

// Works on a thread of its own until destroyed.
class Kubelets {
 public:
  explicit Kubelets(const kube::ConnectionSettings& settings);
  ~Kubelets();

 private:
  class Worker;
  std::unique_ptr<Worker> worker_;
};

}  // namespace muster::launcher
