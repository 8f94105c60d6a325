// Finds devices on one node for a pod's unallocated claims. It backtracks over `firstAvailable`
// alternatives and the values of matched attributes, and gives out the devices by bipartite matching, so
// requests that compete for the same devices cost no backtracking.
#pragma once

#include <expected>
#include <memory>
#include <string>
#include <vector>

#include "framework/devices.h"
#include "plugins/device_selection.h"

namespace muster {

// One request of a claim, with what its options name looked up.
struct DeviceNeed {
  struct Option {
    const DeviceOption* spec;
    const DeviceClassInfo* device_class;
    std::shared_ptr<const DeviceSelection> selection;
  };

  const ClaimInfo* claim;
  const DeviceRequest* request;
  std::vector<Option> options;
};

struct DeviceGrant {
  const DeviceNeed* need;
  const DeviceNeed::Option* option;
  const Slice* slice;
  const DeviceInfo* device;
};

struct DeviceShortage {
  std::string detail;  // Empty if there are just too few free devices.
  bool selector_failed = false;
};

// The needs of one claim must be next to each other. Grants come in the order of `needs`.
std::expected<std::vector<DeviceGrant>, DeviceShortage> find_devices(const Devices& devices,
                                                                     const std::vector<DeviceNeed>& needs,
                                                                     const Node& node);

// What to write into `claim` for its part of `grants`.
Allocation allocation_from(const std::vector<DeviceGrant>& grants, const ClaimInfo& claim, const Node& node);

}  // namespace muster
