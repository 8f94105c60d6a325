// What the API server says of ResourceSlices, DeviceClasses and ResourceClaims. An `unsupported` member
// names a field that the object uses and muster does not implement, and is otherwise empty.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "framework/device_properties.h"
#include "framework/pod_claims.h"
#include "framework/resources.h"

namespace muster {

// The drivers whose devices count as each of kGpuResources.
inline const std::array kGpuDrivers = {Name{"gpu.nvidia.com"}, Name{"gpu.amd.com"}};

// Empty if the driver's devices are no GPUs.
inline Name gpu_resource_of(const Name& driver) {
  for (size_t i = 0; i < kGpuDrivers.size(); ++i) {
    if (kGpuDrivers[i] == driver) return kGpuResources[i];
  }
  return {};
}

// The nodes that can use a device: one by name, those that a selector matches, or else all.
struct NodeReach {
  Name node;
  std::optional<NodeSelector> selector;

  bool covers(const Name& name, const Labels& labels) const {
    return node.empty() ? !selector || selector->matches(name, labels) : node == name;
  }

  bool operator==(const NodeReach&) const = default;
};

struct DeviceInfo {
  DeviceId id;
  DeviceProperties properties;
  NodeReach reach;             // Narrows the slice's, under `perDeviceNodeSelection`.
  bool binds_to_node = false;  // Once allocated, it serves only the node that it was chosen for.
  Name unsupported;

  bool operator==(const DeviceInfo&) const = default;
};

struct SliceInfo {
  Name name;
  Name driver;
  Name pool;
  int64_t generation = 0;
  int64_t slices_in_pool = 1;
  NodeReach reach;
  std::vector<DeviceInfo> devices;

  bool operator==(const SliceInfo&) const = default;
};

// CEL expressions that must all hold for a device.
struct DeviceSelectors {
  std::vector<Name> expressions;
  Name driver;  // The only driver that they can accept, if their text makes that plain.

  bool operator==(const DeviceSelectors&) const = default;
};

struct DeviceClassInfo {
  Name name;
  DeviceSelectors selectors;
  std::vector<DeviceConfig> config;
  Name unsupported;

  bool operator==(const DeviceClassInfo&) const = default;
};

// One way to meet a request.
struct DeviceOption {
  Name name;  // `request`, or `request/alternative`.
  Name device_class;
  DeviceSelectors selectors;
  bool all = false;  // Every device that matches, which must be at least `count`.
  int64_t count = 1;
  bool admin_access = false;

  bool operator==(const DeviceOption&) const = default;
};

struct DeviceRequest {
  Name name;
  std::vector<DeviceOption> options;  // Best first. `exactly` makes one.

  bool operator==(const DeviceRequest&) const = default;
};

// The devices of these requests or options must all have the attribute, with one value.
struct MatchAttribute {
  std::vector<Name> requests;  // Empty for all.
  QualifiedName attribute;

  bool operator==(const MatchAttribute&) const = default;
};

struct ClaimInfo {
  ClaimRef ref;
  std::string resource_version;
  Name owner_uid;  // Of its controller.
  bool terminating = false;

  std::vector<DeviceRequest> requests;
  std::vector<MatchAttribute> constraints;
  std::vector<DeviceConfig> config;

  std::shared_ptr<const Allocation> allocation;  // Null until it is allocated.
  std::vector<std::string> reserved_for;         // UIDs.
  Name unsupported;                              // In the allocation if there is one, else in the spec.
};

}  // namespace muster
