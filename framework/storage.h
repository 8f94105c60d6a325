// The cluster's volumes and claims, and the use that pods on nodes make of them.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "framework/change_kinds.h"
#include "framework/news.h"
#include "framework/pod.h"
#include "framework/storage_objects.h"

namespace muster {

using StorageChange = ChangeOf<VolumeInfo, VolumeClaimInfo, StorageClassInfo, CsiNodeInfo, CsiDriverInfo,
                               StorageCapacityInfo, VolumeAttachmentInfo>;

class Storage {
 public:
  // The names of objects, each after its size in bytes.
  using Shelf = std::set<std::pair<int64_t, Name>>;

  // Each number counts pods, and is above 0.
  struct NodeUse {
    std::map<Name, int> claims;
    std::map<InlineDisk, int> disks;
    std::map<CsiVolume, int> migrated;
    std::set<Name> attachments;
  };

  Storage();
  ~Storage();

  void apply(StorageChange change, News& news);
  std::vector<StorageChange> contents() const;
  // `sign` is 1 once the pod is on its node with its Reservation, and -1 before it leaves.
  void count(const Pod& pod, int sign, News& news);
  // Whether a write on behalf of this waiting pod has landed, which makes its gang half-bound.
  bool begun(const Pod& pod) const;

  // `Info` is any kind of StorageChange.
  template <typename Info>
  bool reads() const;
  template <typename Info>
  const Info* find(const Name& name) const;

  // Null if the node has neither a pod with volumes nor an attachment.
  const NodeUse* use_of(const Name& node) const;
  // How many pods on nodes use the claim.
  int users(const Name& claim) const;
  // Whether any node limits the volumes of this driver.
  bool limited(const Name& driver) const;

  // Whether the claim is unbound, and waits for the scheduler to choose.
  bool awaits_choice(const VolumeClaimInfo& claim) const;
  // What a pod on a node has chosen for the claim, which the watch may not show yet. Null if none has.
  const VolumeChoice* choice_for(const VolumeClaimInfo& claim) const;
  bool chosen_by_gang(const VolumeClaimInfo& claim, const Name& gang) const;
  // Whether a pod on a node has chosen this volume for a claim that may still get it.
  bool chosen(const VolumeInfo& volume) const;
  // The volume whose `claimRef` names the claim, and that can serve it. Null if there is none.
  const VolumeInfo* prebound(const VolumeClaimInfo& claim) const;

  // The available, unclaimed volumes of a class, and its capacities. Each of them that reaches a node with
  // these labels is on one of the shelves, beside few that do not.
  std::vector<const Shelf*> free_volumes_near(const Name& storage_class, const Labels& node_labels) const;
  std::vector<const Shelf*> capacities_near(const Name& storage_class, const Labels& node_labels) const;

  // The claim, and its users and their choices.
  Topic claim_changed(const Name& claim) const;
  Topic volume_changed(const Name& volume) const;
  // The class, and its volumes and capacities.
  Topic class_changed(const Name& storage_class) const;
  // CSIDrivers, and which kinds can be read.
  const Topic& setup_changed() const;
  // CSINodes, and whatever may have left a node with fewer disks.
  const Topic& node_use_changed() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace muster
