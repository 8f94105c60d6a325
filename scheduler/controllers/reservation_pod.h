// The pod that keeps one shared GPU from the device plugin: what is sent to make it, and what it answers.
#pragma once

#include <string>
#include <vector>

#include "framework/policy.h"
#include "scheduler/controllers/own_pods.h"
#include "scheduler/kube/wire.h"

namespace muster {

struct NodeGpu {
  Name node;
  int32_t number = 0;

  auto operator<=>(const NodeGpu&) const = default;
};

// What this process knows of the pod that it runs in. Any of it may be empty.
struct OwnPod {
  std::string image;
  Name ns;
  std::string name;
  std::vector<std::string> pull_secrets;
  // From MUSTER_PULL_SECRETS: those in the namespace of the reservation pods, which replace the pod's own.
  std::vector<std::string> given_pull_secrets;

  static OwnPod from_environment();
  // Takes the image and its secrets from the reply to a GET of that pod.
  void learn(const kube::Response& response);
};

std::string reservation_name(const Name& scheduler, const NodeGpu& gpu);
kube::Json reservation_pod(const Maker& maker, const NodeGpu& gpu, const GpuSharingPolicy& policy,
                           const OwnPod& own);

struct ReservationState {
  enum class Kind { kStarting, kReported, kFailed, kTerminating };

  Kind kind = Kind::kStarting;
  std::string uid;
  std::string text;  // The GPU's ID if reported. Otherwise what to say of the pod, after its name.
};

ReservationState read_reservation(const kube::Response& response, const NodeGpu& gpu);
// The ID that a sharer was given for its device of this number. Empty if it has none.
std::string read_given_id(const kube::Response& response, const std::string& uid, int32_t number);

}  // namespace muster
