// Stands in for NVIDIA's device plugin and the kubelets' device managers. Each bound pod that requests
// nvidia.com/gpu gets devices that no other pod holds, or fails as a kubelet fails it. A reservation pod's
// init container really runs, as the built muster. The control plane's Kubelets start and remove pods as
// usual.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "test/launcher/control_plane.h"

namespace muster::launcher {

// Works on a thread of its own until destroyed. Any thread may call it.
class DevicePlugin {
 public:
  explicit DevicePlugin(ControlPlane& cluster);
  ~DevicePlugin();

  // NVIDIA_VISIBLE_DEVICES in a pod of the default namespace: what the plugin gave it, or else what its env
  // entry resolves to through the downward API. Empty if there is neither, or the pod is not bound.
  std::string visible_devices(const std::string& pod_name);
  // The pods that were failed because too few devices were free.
  std::vector<std::string> rejected();

  // The ID of a node's device. The highest free index is given out first.
  static std::string id_of(const std::string& node, int index);
  // An unhealthy device is given to no new pod. The node's allocatable stays as it is.
  void set_healthy(const std::string& id, bool healthy);

 private:
  class Worker;
  std::unique_ptr<Worker> worker_;
};

}  // namespace muster::launcher
