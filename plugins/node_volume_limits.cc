#include "plugins/node_volume_limits.h"

#include <algorithm>
#include <set>

#include "plugins/volume_claims.h"

namespace muster {
namespace {

// A claim with no volume yet stands for the one that its provisioner will make.
CsiVolume csi_volume_of(const Storage& storage, const VolumeClaimInfo& claim) {
  const VolumeChoice* choice = claim.volume.empty() ? storage.choice_for(claim) : nullptr;
  if (const auto* volume = storage.find<VolumeInfo>(choice != nullptr ? choice->volume : claim.volume)) {
    return volume->csi;
  }
  const auto* made_by = storage.find<StorageClassInfo>(claim.asks.storage_class);
  if (made_by == nullptr) return {};
  return {made_by->driver, claim.name,
          made_by->provisioner != made_by->driver ? made_by->provisioner : Name()};
}

std::vector<CsiVolume> csi_volumes_of(const Storage& storage, const Pod& pod, Topics& read) {
  std::vector<CsiVolume> volumes = pod.volumes.migrated;
  for (const VolumeClaimInfo* claim : volume_claims_of(storage, pod, read)) {
    CsiVolume volume = csi_volume_of(storage, *claim);
    if (!volume.driver.empty()) volumes.push_back(std::move(volume));
  }
  return volumes;
}

bool counts_on(const CsiNodeInfo& node, const CsiVolume& volume) {
  // Of the in-tree plugins, only this one is still left to each node.
  return volume.plugin.text() != "kubernetes.io/portworx-volume" ||
         std::ranges::contains(node.migrated_plugins, volume.plugin);
}

bool within_limit(const Storage& storage, const CsiNodeInfo& node, const Name& driver, int64_t limit,
                  const std::vector<CsiVolume>& wanted) {
  const auto note = [&](std::set<Name>& handles, const CsiVolume& volume) {
    if (volume.driver == driver && counts_on(node, volume)) handles.insert(volume.handle);
  };
  static const Storage::NodeUse kUnused;
  const Storage::NodeUse* found = storage.use_of(node.name);
  const Storage::NodeUse& use = found != nullptr ? *found : kUnused;
  // Most nodes are too far from their limit to need an exact count.
  const size_t at_most = wanted.size() + use.claims.size() + use.migrated.size() + use.attachments.size();
  if (std::cmp_less_equal(at_most, limit)) return true;

  std::set<Name> added;
  for (const CsiVolume& volume : wanted) note(added, volume);
  if (added.empty()) return true;
  std::set<Name> present;
  for (const auto& [volume, pods] : use.migrated) note(present, volume);
  for (const auto& [name, pods] : use.claims) {
    if (const auto* claim = storage.find<VolumeClaimInfo>(name))
      note(present, csi_volume_of(storage, *claim));
  }
  // Only a pod's volume is shared for free. An attachment that no pod uses is on its way out.
  std::erase_if(added, [&](const Name& handle) { return present.contains(handle); });
  for (const Name& name : use.attachments) {
    const VolumeAttachmentInfo& attachment = *storage.find<VolumeAttachmentInfo>(name);
    const auto* volume = storage.find<VolumeInfo>(attachment.volume);
    if (attachment.driver != driver || volume == nullptr) continue;
    if (!volume->csi.driver.empty() && volume->csi.plugin.empty()) present.insert(volume->csi.handle);
  }
  return added.empty() || std::cmp_less_equal(present.size() + added.size(), limit);
}

// The first kind that the check of these volumes needs and cannot read, if any.
std::string_view unreadable_kind(const Storage& storage, const std::vector<CsiVolume>& volumes) {
  if (!volumes.empty() && !storage.reads<CsiNodeInfo>()) return "csinodes";
  if (std::ranges::none_of(volumes, [&](const CsiVolume& v) { return storage.limited(v.driver); })) return {};
  if (!storage.reads<VolumeClaimInfo>()) return "persistentvolumeclaims";
  if (!storage.reads<VolumeInfo>()) return "persistentvolumes";
  return storage.reads<VolumeAttachmentInfo>() ? "" : "volumeattachments";
}

}  // namespace

NodeTest NodeVolumeLimits::prepare(const Cluster& cluster, const Pod& pod, Topics& read) const {
  if (pod.volumes.empty()) return nullptr;
  const Storage& storage = cluster.storage();
  std::vector<CsiVolume> wanted = csi_volumes_of(storage, pod, read);
  std::erase_if(wanted, [&](const CsiVolume& volume) { return !storage.limited(volume.driver); });
  if (wanted.empty()) return nullptr;
  read.add(storage.node_use_changed());
  return [&storage, wanted = std::move(wanted)](const Node& node) {
    const auto* csi_node = storage.find<CsiNodeInfo>(node.name);
    if (csi_node == nullptr) return Verdict::fits();
    for (const auto& [driver, limit] : csi_node->limits) {
      if (!within_limit(storage, *csi_node, driver, limit, wanted)) {
        return Verdict::not_now("node(s) exceed max volume count");
      }
    }
    return Verdict::fits();
  };
}

std::optional<Wait> NodeVolumeLimits::admit(const Cluster& cluster, std::span<Pod* const> pods,
                                            Topics& read) const {
  const Storage& storage = cluster.storage();
  for (const Pod* pod : pods) {
    if (pod->volumes.empty()) continue;
    const std::string_view kind = unreadable_kind(storage, csi_volumes_of(storage, *pod, read));
    if (kind.empty()) continue;
    read.add(storage.node_use_changed());  // The limit may be lifted.
    return may_not_list(storage, kind, read);
  }
  return std::nullopt;
}

}  // namespace muster
