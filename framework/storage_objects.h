// What the API server says of volumes, claims, and the drivers and classes behind them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/labels.h"
#include "framework/pod_volumes.h"

namespace muster {

inline constexpr const char* kSelectedNodeAnnotation = "volume.kubernetes.io/selected-node";
inline constexpr const char* kBindCompletedAnnotation = "pv.kubernetes.io/bind-completed";
inline constexpr const char* kBoundByControllerAnnotation = "pv.kubernetes.io/bound-by-controller";

// The name in `namespace/name`.
inline std::string_view short_name(const Name& claim) {
  return claim.text().substr(claim.text().find('/') + 1);
}

// The nodes from which some storage can be used. Null means all.
using Reach = std::optional<NodeSelector>;

// It goes by labels alone: Kubernetes skips the `matchFields` of a volume's node affinity.
bool reaches(const Reach& reach, const Labels& node_labels);

// What a claim asks for, and a volume offers.
struct VolumeTraits {
  enum Access : uint8_t { kReadWriteOnce = 1, kReadOnlyMany = 2, kReadWriteMany = 4, kReadWriteOncePod = 8 };

  Name storage_class;
  int64_t bytes = 0;
  uint8_t access = 0;
  bool block = false;
  Name attributes_class;

  bool operator==(const VolumeTraits&) const = default;
};

// A PersistentVolume.
struct VolumeInfo {
  Name name;
  Name uid;
  Labels labels;
  VolumeTraits offers;
  Reach reach;
  Reach migrated_reach;  // If set, it holds instead on nodes that have migrated `csi.plugin`.
  CsiVolume csi;
  bool available = false;  // Its phase.
  bool deleting = false;
  Name claim;      // Its `claimRef`, as `namespace/name`.
  Name claim_uid;  // Empty if any claim of that name will do.
  bool bound_by_controller = false;

  bool operator==(const VolumeInfo&) const = default;
};

// A PersistentVolumeClaim.
struct VolumeClaimInfo {
  Name name;  // `namespace/name`
  Name uid;
  Name controller_uid;
  VolumeTraits asks;
  std::optional<Selector> selector = Selector();  // Null matches no volume.
  Name volume;
  bool bind_completed = false;
  bool lost = false;
  bool deleting = false;
  std::optional<Name> selected_node;

  bool bound() const { return bind_completed && !volume.empty(); }
  bool operator==(const VolumeClaimInfo&) const = default;
};

struct StorageClassInfo {
  Name name;
  Name provisioner;  // Empty if the class makes no volumes.
  Name driver;       // The provisioner, or the CSI driver that stands in for it.
  bool waits_for_consumer = false;
  Reach allowed_topologies;

  bool operator==(const StorageClassInfo&) const = default;
};

struct CsiNodeInfo {
  Name name;
  std::vector<std::pair<Name, int32_t>> limits;  // By driver.
  std::vector<Name> migrated_plugins;

  bool operator==(const CsiNodeInfo&) const = default;
};

struct CsiDriverInfo {
  Name name;
  bool publishes_capacity = false;

  bool operator==(const CsiDriverInfo&) const = default;
};

// A CSIStorageCapacity.
struct StorageCapacityInfo {
  Name name;  // `namespace/name`
  Name storage_class;
  int64_t largest_volume = -1;  // In bytes. Below 0 if unknown.
  Reach reach;

  bool operator==(const StorageCapacityInfo&) const = default;
};

struct VolumeAttachmentInfo {
  Name name;
  Name node;
  Name driver;
  Name volume;

  bool operator==(const VolumeAttachmentInfo&) const = default;
};

}  // namespace muster
