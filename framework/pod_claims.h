// A pod's resource claims, and the devices chosen for them.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "framework/labels.h"

namespace muster {

// How many devices one claim may be allocated, and how many pods it may be reserved for.
inline constexpr int kMaxDevicesPerClaim = 32;
inline constexpr int kMaxPodsPerClaim = 256;

struct PodClaim {
  Name entry;  // Its name in `spec.resourceClaims`.
  Name claim;  // In the pod's namespace. Empty until one has been made from the template.
  bool from_template = false;

  bool operator==(const PodClaim&) const = default;
};

// Each claim once.
using PodClaims = std::vector<PodClaim>;

struct ClaimRef {
  Name ns;
  Name name;
  Name uid;

  bool operator==(const ClaimRef&) const = default;
};

struct DeviceId {
  Name driver;
  Name pool;
  Name device;

  bool operator==(const DeviceId&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const DeviceId& id) {
    return Hash::combine(std::move(hash), id.driver, id.pool, id.device);
  }
};

struct AllocatedDevice {
  Name request;  // `request`, or `request/alternative`.
  DeviceId id;
  bool admin_access = false;  // Such a device stays free for others.

  bool operator==(const AllocatedDevice&) const = default;
};

// Settings that are passed on to a driver unread.
struct DeviceConfig {
  bool from_class = false;
  std::vector<Name> requests;  // Empty for all.
  Name driver;
  std::string parameters;  // JSON.

  bool operator==(const DeviceConfig&) const = default;
};

struct Allocation {
  std::vector<AllocatedDevice> devices;
  std::vector<DeviceConfig> config;   // Left out of one that was read from a claim.
  std::optional<NodeSelector> nodes;  // Null for all.

  bool operator==(const Allocation&) const = default;
};

struct ClaimChoice {
  ClaimRef claim;
  std::shared_ptr<const Allocation> allocation;  // Never null.
  // Chosen by this process, so whichever pod's Start comes first writes it. If not, the claim has it.
  bool fresh = false;

  bool operator==(const ClaimChoice& other) const {
    return claim == other.claim && fresh == other.fresh && *allocation == *other.allocation;
  }
};

using DeviceChoices = std::vector<ClaimChoice>;

// Takes back what a claim holds for a pod that cannot start.
struct ClaimRelease {
  ClaimRef claim;
  std::string resource_version;  // Of the claim, as the cycle saw it.
  std::string pod_name;
  std::string pod_uid;

  bool operator==(const ClaimRelease&) const = default;
};

}  // namespace muster
