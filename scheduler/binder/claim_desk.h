// What all of one binder's writes to resource claims share.
#pragma once

#include <list>
#include <map>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "framework/pod_claims.h"
#include "scheduler/kube/clock.h"
#include "scheduler/kube/transport.h"

namespace muster::binder {

class ClaimEdit;

// The claims that the binder lately meant each device for. The server lets two claims hold one
// device, and the cycle takes a device for free if its pod is refused or deleted before the watch shows
// the allocation. So only the newest claim here may be given the device, and only once the server has
// said that the earlier ones do not hold it.
class DeviceLedger {
 public:
  // Makes `claim` the newest, and returns the others.
  std::vector<ClaimRef> enter(const DeviceId& device, const ClaimRef& claim, absl::Duration now) {
    if (entries_.size() >= collect_at_) {
      absl::erase_if(entries_, [&](const auto& entry) { return now - entry.second.entered > kMemory; });
      collect_at_ = 2 * entries_.size() + 1024;
    }
    Entry& entry = entries_[device];
    entry.entered = now;
    std::erase(entry.earlier, claim);
    const ClaimRef before = std::exchange(entry.newest, claim);
    if (before != claim && !before.uid.empty()) entry.earlier.push_back(before);
    return entry.earlier;
  }
  void acquit(const DeviceId& device, const ClaimRef& claim) {
    if (const auto entry = entries_.find(device); entry != entries_.end())
      std::erase(entry->second.earlier, claim);
  }
  bool overtaken(const DeviceId& device, const ClaimRef& claim) const {
    const auto entry = entries_.find(device);
    return entry != entries_.end() && entry->second.newest != claim;
  }

 private:
  // Longer than a watch can lag.
  static constexpr absl::Duration kMemory = absl::Hours(1);

  struct Entry {
    ClaimRef newest;
    std::vector<ClaimRef> earlier;
    absl::Duration entered;
  };

  absl::flat_hash_map<DeviceId, Entry> entries_;
  size_t collect_at_ = 0;
};

// Outlives every edit, step and release that uses it.
struct ClaimDesk {
  kube::Transport& transport;
  kube::Clock& clock;
  std::map<Name, std::list<ClaimEdit*>> lines;  // By the claim's UID. The first of each line is at work.
  DeviceLedger ledger;
};

}  // namespace muster::binder
