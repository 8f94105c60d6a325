// The cluster's devices and resource claims. A claim holds what the API server says it is allocated, and
// also what was chosen for it on behalf of any pod on a node, whether or not that has been written yet.
#pragma once

#include <array>
#include <map>
#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "framework/change_kinds.h"
#include "framework/device_info.h"
#include "framework/news.h"
#include "framework/pod.h"

namespace muster {

using DeviceChange = ChangeOf<SliceInfo, DeviceClassInfo, ClaimInfo>;

struct Slice : SliceInfo {
  // Of the slices in its pool's newest generation, some are missing, or two name the same device.
  enum class Pool { kSound, kIncomplete, kInvalid };

  uint64_t serial = 0;  // Never reused, and new whenever the SliceInfo changes.
  Pool pool_state = Pool::kSound;
  bool current = false;  // Of its pool's newest generation.
};

// The GPUs that some pods' claims bring to their queue.
struct GpuAsk {
  Usage total;        // A lower bound while `open`.
  Usage counted;      // The part that the queue's use includes already.
  bool open = false;  // Some claim has no devices yet.
};

class Devices {
 public:
  using Slices = std::span<const Slice* const>;

  void apply(DeviceChange change, News& news);
  std::vector<DeviceChange> contents() const;
  // `sign` is 1 once the pod is on its node with its Reservation, and -1 before it leaves.
  void count(const Pod& pod, int sign, News& news);

  // Whether a write on behalf of this waiting pod has landed, which makes its gang half-bound.
  bool begun(const Pod& pod) const;
  // What to take back now that this waiting pod's gang cannot start. Adds to `read` what could change that.
  std::vector<ClaimRelease> releases_for(const Pod& pod, Topics& read) const;

  // For pods of one queue. A claim counts once, and not at all if another pod has brought it to the queue.
  GpuAsk gpus_for(std::span<const Pod* const> pods) const;
  // The fewest GPUs that the pod's claims would add to its queue, beside its requests.
  Usage gpus_wanted(const Pod& pod) const { return gpus_for(std::array{&pod}).total; }
  // The GPUs that slices offer.
  const Usage& capacity() const { return capacity_; }

  bool reads_claims() const { return reads_claims_; }
  bool reads_classes() const { return reads_classes_; }
  bool reads_slices() const { return reads_slices_; }

  // Pointers are null for what does not exist, and valid until the next change.
  const ClaimInfo* find_claim(const Name& ns, const Name& name) const;
  const DeviceClassInfo* find_class(const Name& name) const;
  // The allocation that a new user of the claim would share. Null if it has none.
  std::optional<ClaimChoice> choice_of(const ClaimInfo& claim) const;
  // Whether another claim has taken a device that is chosen for this one and not yet written.
  bool contested(const ClaimInfo& claim) const;
  // Whether the claim is reserved for as many other pods as it can be.
  bool full(const ClaimInfo& claim, const Pod& pod) const;
  bool taken(const DeviceId& device) const { return holds_.contains(device); }

  // Current slices, by driver, pool and name: those that name the node, and those that name none.
  Slices local_slices(const Name& node) const;
  Slices shared_slices() const { return local_slices(Name()); }
  // Current or not, in no order.
  const auto& slices() const { return slices_; }
  // Changes whenever a slice does.
  uint64_t slices_version() const { return slices_version_; }

  // The claim or its users changed. Several claims share a Topic, so that a missing one has one too.
  const Topic& claim_changed(const Name& ns, const Name& name) const;
  // A slice or a class changed, or a kind became readable.
  const Topic& catalog_changed() const { return catalog_changed_; }
  // A device was taken or freed.
  const Topic& use_changed() const { return use_changed_; }
  // For a search of the nodes to read. releases_for() takes it as the sign that one has failed.
  const Topic& device_freed() const { return device_freed_; }

 private:
  using NamePair = std::pair<Name, Name>;

  struct Claim {
    std::optional<ClaimInfo> info;  // Null while only pods name it.
    std::vector<const Pod*> users;  // Those on nodes, in order of arrival.
    Usage gpus;                     // What it adds to each queue that has one of its users.
  };

  void set(SliceInfo info, News& news);
  void remove(const SliceInfo& info, News& news);
  void replace(std::vector<SliceInfo> all, News& news);
  void set(DeviceClassInfo info, News& news);
  void remove(const DeviceClassInfo& info, News& news);
  void replace(std::vector<DeviceClassInfo> all, News& news);
  void set(ClaimInfo info, News& news);
  void remove(const ClaimInfo& info, News& news);
  void replace(std::vector<ClaimInfo> all, News& news);

  void refresh_pool(const NamePair& pool);
  void set_current(Slice& slice, bool current);
  void edit_claim(const NamePair& key, News& news, auto edit);
  void hold(const Allocation* allocation, int sign, News& news);
  const Claim* claim_of(const Pod& pod, const PodClaim& named) const;
  static std::optional<ClaimChoice> choice_of(const Claim& claim, const Name& name);
  Usage fewest_gpus(const ClaimInfo& claim) const;

  absl::flat_hash_map<Name, std::unique_ptr<Slice>> slices_;
  absl::flat_hash_map<NamePair, std::vector<Slice*>> pools_;  // By driver and pool.
  std::vector<NamePair> changed_pools_;                       // Empty between calls.
  absl::flat_hash_map<Name, std::vector<const Slice*>> slices_by_node_;
  uint64_t slices_version_ = 0;
  Usage capacity_;
  absl::flat_hash_map<Name, DeviceClassInfo> classes_;
  std::map<NamePair, Claim> claims_;          // By namespace and name.
  absl::flat_hash_map<DeviceId, int> holds_;  // How many allocations and Reservations list the device.

  bool reads_claims_ = false;
  bool reads_classes_ = false;
  bool reads_slices_ = false;
  std::array<Topic, 256> claims_changed_;
  Topic catalog_changed_;
  Topic use_changed_;
  Topic device_freed_;
};

}  // namespace muster
