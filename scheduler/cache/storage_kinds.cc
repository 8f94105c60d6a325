#include "scheduler/cache/storage_kinds.h"

#include <algorithm>
#include <array>

#include <absl/strings/str_split.h>

#include "scheduler/cache/constraints.h"
#include "scheduler/cache/wire_storage.h"

namespace muster::cache {
namespace {

constexpr const char* kZone = "topology.kubernetes.io/zone";
constexpr const char* kRegion = "topology.kubernetes.io/region";
constexpr const char* kBetaZone = "failure-domain.beta.kubernetes.io/zone";
constexpr const char* kBetaRegion = "failure-domain.beta.kubernetes.io/region";

// An in-tree plugin, and the CSI driver that now does its work.
struct Migration {
  std::string_view plugin;
  std::string_view driver;
  std::string_view zone_key;  // The driver's own label for a node's zone, if it has one.
};

constexpr Migration kGce{"kubernetes.io/gce-pd", "pd.csi.storage.gke.io", "topology.gke.io/zone"};
constexpr Migration kEbs{"kubernetes.io/aws-ebs", "ebs.csi.aws.com", "topology.ebs.csi.aws.com/zone"};
constexpr Migration kCinder{"kubernetes.io/cinder", "cinder.csi.openstack.org",
                            "topology.cinder.csi.openstack.org/zone"};
constexpr Migration kAzure{"kubernetes.io/azure-disk", "disk.csi.azure.com", ""};
constexpr Migration kPortworx{"kubernetes.io/portworx-volume", "pxd.portworx.com", ""};

const Migration* migration_of(std::string_view plugin) {
  for (const Migration* migration : {&kGce, &kEbs, &kCinder, &kAzure, &kPortworx}) {
    if (migration->plugin == plugin) return migration;
  }
  return nullptr;
}

std::string_view value_of(const kube::StringMap& entries, const char* key, std::string_view otherwise = "") {
  const auto found = entries.find(key);
  return found != entries.end() ? found->second : otherwise;
}

Name qualified(std::string_view ns, std::string_view name) { return Name(absl::StrCat(ns, "/", name)); }

std::vector<Name> split_names(std::string_view text, std::string_view separator) {
  std::vector<Name> names;
  for (const std::string_view part : absl::StrSplit(text, separator, absl::SkipEmpty()))
    names.emplace_back(part);
  return names;
}

std::string gce_handle(const wire::GceDisk& disk, const kube::StringMap& labels) {
  const std::string_view zones = value_of(labels, kBetaZone, value_of(labels, kZone, "UNSPECIFIED"));
  const std::string_view first = zones.substr(0, zones.find("__"));
  const std::string place = first == zones ? absl::StrCat("zones/", first)
                                           : absl::StrCat("regions/", first.substr(0, first.rfind('-')));
  return absl::StrCat("projects/UNSPECIFIED/", place, "/disks/", disk.name);
}

// It has the handle that a CSI volume for the same disk would, so that the two count as one.
CsiVolume migrated_volume(const wire::MigratedDisks& source, const kube::StringMap& labels) {
  const auto as = [](const Migration& migration, std::string_view handle) {
    return CsiVolume{Name(migration.driver), Name(handle), Name(migration.plugin)};
  };
  if (source.gce) return as(kGce, gce_handle(*source.gce, labels));
  // It may be written as aws://ZONE/ID.
  if (source.ebs) return as(kEbs, source.ebs->id.substr(source.ebs->id.rfind('/') + 1));
  if (source.cinder) return as(kCinder, source.cinder->id);
  if (source.azure) return as(kAzure, source.azure->uri);
  if (source.portworx) return as(kPortworx, source.portworx->id);
  return {};
}

// The volume's reach in the CSI driver's terms, from its node affinity or else its zone label.
Reach migrated_reach(const VolumeInfo& volume, const kube::StringMap& labels) {
  const Migration* migration = migration_of(volume.csi.plugin.text());
  if (migration == nullptr || migration->zone_key.empty()) return std::nullopt;
  NodeSelector selector = volume.reach.value_or(NodeSelector());
  const auto rename = [&](std::string_view from, std::string_view to) {
    bool found = false;
    for (NodeTerm& term : selector.terms) {
      for (Requirement& requirement : term.labels.requirements) {
        if (requirement.key.text() != from) continue;
        requirement.key = Name(to);
        found = true;
      }
    }
    return found;
  };
  if (rename(kZone, migration->zone_key)) return selector;
  if (!rename(kBetaZone, migration->zone_key)) {
    const std::vector<Name> zones = split_names(value_of(labels, kZone, value_of(labels, kBetaZone)), "__");
    if (zones.empty()) return std::nullopt;
    if (selector.terms.empty()) selector.terms.emplace_back();
    for (NodeTerm& term : selector.terms) {
      term.labels.requirements.push_back({.key = Name(migration->zone_key), .values = zones});
    }
    if (labels.contains(kZone)) return selector;
  }
  rename(kBetaRegion, kRegion);
  return selector;
}

int64_t bytes_of(const kube::QuantityText& written) {
  return Quantity::parse(written.text).value_or(Quantity()).units();
}

// `spec` is a volume's or a claim's.
VolumeTraits traits_of(const kube::ObjectMeta& metadata, const auto& spec,
                       const wire::StorageAmounts& amounts) {
  constexpr std::array<std::pair<std::string_view, VolumeTraits::Access>, 4> kModes = {
      {{"ReadWriteOnce", VolumeTraits::kReadWriteOnce},
       {"ReadOnlyMany", VolumeTraits::kReadOnlyMany},
       {"ReadWriteMany", VolumeTraits::kReadWriteMany},
       {"ReadWriteOncePod", VolumeTraits::kReadWriteOncePod}}};
  VolumeTraits traits{
      .storage_class =
          Name(value_of(metadata.annotations, "volume.beta.kubernetes.io/storage-class", spec.storage_class)),
      .block = spec.volume_mode == "Block",
      .attributes_class = Name(spec.attributes_class)};
  if (const auto size = amounts.find("storage"); size != amounts.end()) traits.bytes = bytes_of(size->second);
  for (const auto& [spelling, mode] : kModes) {
    if (std::ranges::contains(spec.access_modes, spelling)) traits.access |= mode;
  }
  return traits;
}

void add_disks(const wire::VolumeSource& source, std::vector<InlineDisk>& disks) {
  if (source.gce) disks.push_back({qualified("gce", source.gce->name), source.gce->read_only});
  // EBS attaches a disk once, even to be read.
  if (source.ebs) disks.push_back({qualified("ebs", source.ebs->id), false});
  if (source.iscsi) disks.push_back({qualified("iscsi", source.iscsi->iqn), source.iscsi->read_only});
  if (const auto& rbd = source.rbd) {
    // One monitor in common makes it the same cluster.
    for (const std::string& monitor : rbd->monitors) {
      disks.push_back(
          {qualified("rbd", absl::StrCat(monitor, "\n", rbd->pool, "\n", rbd->image)), rbd->read_only});
    }
  }
}

VolumeInfo decode_volume(const wire::PersistentVolume& volume) {
  const auto& [metadata, spec, status] = volume;
  VolumeInfo info{.name = Name(metadata.name),
                  .uid = Name(metadata.uid),
                  .labels = labels_of(metadata.labels),
                  .offers = traits_of(metadata, spec, spec.capacity),
                  .csi = spec.source.csi
                             ? CsiVolume{Name(spec.source.csi->driver), Name(spec.source.csi->handle)}
                             : migrated_volume(spec.source, metadata.labels),
                  .available = status.phase == "Available",
                  .deleting = metadata.deletion_timestamp.has_value(),
                  .bound_by_controller = metadata.annotations.contains(kBoundByControllerAnnotation)};
  if (spec.node_affinity.required) info.reach = node_selector_of(*spec.node_affinity.required);
  info.migrated_reach = migrated_reach(info, metadata.labels);
  if (spec.claim_ref) {
    info.claim = qualified(spec.claim_ref->ns, spec.claim_ref->name);
    info.claim_uid = Name(spec.claim_ref->uid);
  }
  return info;
}

VolumeClaimInfo decode_volume_claim(const wire::PersistentVolumeClaim& claim) {
  const auto& [metadata, spec, status] = claim;
  VolumeClaimInfo info{.name = qualified(metadata.namespace_name, metadata.name),
                       .uid = Name(metadata.uid),
                       .asks = traits_of(metadata, spec, spec.resources.requests),
                       .volume = Name(spec.volume_name),
                       .bind_completed = metadata.annotations.contains(kBindCompletedAnnotation),
                       .lost = status.phase == "Lost",
                       .deleting = metadata.deletion_timestamp.has_value()};
  for (const kube::OwnerReference& owner : metadata.owner_references) {
    if (owner.controller) info.controller_uid = Name(owner.uid);
  }
  if (spec.selector) info.selector = selector_of(spec.selector);
  if (metadata.annotations.contains(kSelectedNodeAnnotation)) {
    info.selected_node = Name(metadata.annotations.at(kSelectedNodeAnnotation));
  }
  return info;
}

StorageClassInfo decode_storage_class(const wire::StorageClass& storage_class) {
  StorageClassInfo info{.name = Name(storage_class.metadata.name),
                        .waits_for_consumer = storage_class.binding_mode == "WaitForFirstConsumer"};
  if (storage_class.provisioner != "kubernetes.io/no-provisioner") {
    const Migration* migration = migration_of(storage_class.provisioner);
    info.provisioner = Name(storage_class.provisioner);
    info.driver = migration != nullptr ? Name(migration->driver) : info.provisioner;
  }
  if (!storage_class.allowed_topologies.empty()) info.allowed_topologies = NodeSelector();
  for (const wire::StorageClass::Topology& topology : storage_class.allowed_topologies) {
    Selector& labels = info.allowed_topologies->terms.emplace_back().labels;
    for (const auto& [key, values] : topology.labels) {
      labels.requirements.push_back(
          {.key = Name(key), .values = std::vector<Name>(values.begin(), values.end())});
    }
  }
  return info;
}

CsiNodeInfo decode_csi_node(const wire::CsiNode& node) {
  CsiNodeInfo info{
      .name = Name(node.metadata.name),
      .migrated_plugins = split_names(
          value_of(node.metadata.annotations, "storage.alpha.kubernetes.io/migrated-plugins"), ",")};
  for (const auto& [driver, allocatable] : node.spec.drivers) {
    if (allocatable.count) info.limits.emplace_back(driver, *allocatable.count);
  }
  return info;
}

CsiDriverInfo decode_csi_driver(const wire::CsiDriver& driver) {
  return {Name(driver.metadata.name), driver.spec.storage_capacity};
}

StorageCapacityInfo decode_storage_capacity(const wire::CsiStorageCapacity& capacity) {
  StorageCapacityInfo info{.name = qualified(capacity.metadata.namespace_name, capacity.metadata.name),
                           .storage_class = Name(capacity.storage_class)};
  const auto& largest = capacity.maximum_volume_size ? capacity.maximum_volume_size : capacity.capacity;
  if (largest) info.largest_volume = bytes_of(*largest);
  // No selector reaches no node, and an empty one all.
  const std::optional<Selector> topology = selector_of(capacity.node_topology);
  if (!topology) {
    info.reach = NodeSelector();
  } else if (!topology->requirements.empty()) {
    info.reach = NodeSelector{.terms = {{.labels = *topology}}};
  }
  return info;
}

VolumeAttachmentInfo decode_volume_attachment(const wire::VolumeAttachment& attachment) {
  const auto& [metadata, spec] = attachment;
  return {Name(metadata.name), Name(spec.node_name), Name(spec.attacher), Name(spec.source.volume_name)};
}

}  // namespace

PodVolumes volumes_of(const wire::Pod& pod) {
  PodVolumes volumes;
  const auto use = [&](std::string_view name, bool ephemeral) {
    Name claim = qualified(pod.metadata.namespace_name, name);
    if (std::ranges::contains(volumes.claims, claim, &ClaimUse::claim)) return;
    volumes.claims.push_back({std::move(claim), ephemeral});
  };
  for (const auto& [name, source] : pod.spec.volumes) {
    if (source.claim) use(source.claim->claim_name, false);
    if (source.ephemeral) use(absl::StrCat(pod.metadata.name, "-", name), true);
    add_disks(source, volumes.disks);
    if (CsiVolume csi = migrated_volume(source, {}); !csi.driver.empty())
      volumes.migrated.push_back(std::move(csi));
  }
  return volumes;
}

void watch_storage(Kinds& kinds) {
  kinds.watch("/api/v1/persistentvolumes", decode_volume);
  kinds.watch("/api/v1/persistentvolumeclaims", decode_volume_claim);
  kinds.watch("/apis/storage.k8s.io/v1/storageclasses", decode_storage_class);
  kinds.watch("/apis/storage.k8s.io/v1/csinodes", decode_csi_node);
  kinds.watch("/apis/storage.k8s.io/v1/csidrivers", decode_csi_driver);
  kinds.watch("/apis/storage.k8s.io/v1/csistoragecapacities", decode_storage_capacity);
  kinds.watch("/apis/storage.k8s.io/v1/volumeattachments", decode_volume_attachment);
}

}  // namespace muster::cache
