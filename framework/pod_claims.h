// A pod's resource claims, and the devices chosen for them.
#pragma once

namespace muster {

struct PodClaims {
  bool operator==(const PodClaims&) const = default;
};

struct DeviceChoices {
  bool operator==(const DeviceChoices&) const = default;
};

// Takes back what a claim holds for a pod that cannot start.
struct ClaimRelease {
  bool operator==(const ClaimRelease&) const = default;
};

}  // namespace muster
