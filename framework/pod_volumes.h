// A pod's volumes, and what was chosen for them.
#pragma once

#include <compare>
#include <vector>

#include "framework/name.h"

namespace muster {

// A volume as a CSI driver knows it, which counts toward that driver's limit on a node.
struct CsiVolume {
  Name driver;  // Empty if no driver attaches it.
  Name handle;
  Name plugin;  // The in-tree plugin that the driver stands in for, if any.

  auto operator<=>(const CsiVolume&) const = default;
};

// An inline disk that two pods on one node may mount only if both merely read it.
struct InlineDisk {
  Name id;
  bool read_only = false;

  auto operator<=>(const InlineDisk&) const = default;
};

struct ClaimUse {
  Name claim;  // `namespace/name`
  bool ephemeral = false;

  bool operator==(const ClaimUse&) const = default;
};

struct PodVolumes {
  std::vector<ClaimUse> claims;  // Each claim once.
  std::vector<InlineDisk> disks;
  std::vector<CsiVolume> migrated;  // Inline volumes of in-tree plugins.

  bool empty() const { return claims.empty() && disks.empty() && migrated.empty(); }
  bool operator==(const PodVolumes&) const = default;
};

// How an unbound claim gets its volume: it takes one that exists, or names a node to its provisioner.
struct VolumeChoice {
  Name claim;  // `namespace/name`
  Name claim_uid;
  Name volume;
  Name volume_uid;
  Name selected_node;  // Set if `volume` is not.

  auto operator<=>(const VolumeChoice&) const = default;
};

using VolumeChoices = std::vector<VolumeChoice>;

}  // namespace muster
