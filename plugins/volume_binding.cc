#include "plugins/volume_binding.h"

#include <algorithm>
#include <expected>
#include <map>
#include <tuple>

#include "plugins/volume_claims.h"

namespace muster {
namespace {

constexpr std::string_view kOutOfReach = "node(s) didn't match PersistentVolume's node affinity";
constexpr std::string_view kNoVolume = "node(s) didn't find available persistent volumes to bind";
constexpr std::string_view kNoSpace = "node(s) did not have enough free storage";

bool tracks_capacity(const Storage& storage, const StorageClassInfo& storage_class) {
  const auto* driver = storage.find<CsiDriverInfo>(storage_class.provisioner);
  return driver != nullptr && driver->publishes_capacity;
}

Wait invalid(const auto&... words) { return {Wait::Reason::kInvalidRequest, absl::StrCat(words..., ".")}; }

std::string titled(const Name& claim) {
  return absl::StrCat("persistentvolumeclaim \"", short_name(claim), "\"");
}

std::optional<Wait> fault_of_unbound(const Storage& storage, const VolumeClaimInfo& claim, Topics& read) {
  const Name& class_name = claim.asks.storage_class;
  const auto* storage_class = storage.find<StorageClassInfo>(class_name);
  const bool class_decides = claim.volume.empty() && !class_name.empty();
  if (class_decides) {
    if (!storage.reads<StorageClassInfo>()) return may_not_list(storage, "storageclasses", read);
    read.add(storage.class_changed(class_name));
  }
  if (!storage.awaits_choice(claim)) {
    return invalid("pod has unbound immediate PersistentVolumeClaims: ", titled(claim.name),
                   class_decides && storage_class == nullptr
                       ? absl::StrCat(" names storageclass \"", class_name, "\", which does not exist")
                       : " is not bound yet");
  }
  if (storage_class->provisioner.empty()) return std::nullopt;
  if (!storage.reads<CsiDriverInfo>()) return may_not_list(storage, "csidrivers", read);
  if (tracks_capacity(storage, *storage_class) && !storage.reads<StorageCapacityInfo>()) {
    return may_not_list(storage, "csistoragecapacities", read);
  }
  return std::nullopt;
}

std::optional<Wait> fault_of(const Storage& storage, const Pod& pod, const ClaimUse& used, Topics& read) {
  if (!storage.reads<VolumeClaimInfo>()) return may_not_list(storage, "persistentvolumeclaims", read);
  if (!storage.reads<VolumeInfo>()) return may_not_list(storage, "persistentvolumes", read);
  read.add(storage.claim_changed(used.claim));
  const auto* claim = storage.find<VolumeClaimInfo>(used.claim);
  if (claim == nullptr) {
    return used.ephemeral
               ? invalid("waiting for ephemeral volume controller to create the ", titled(used.claim))
               : invalid(titled(used.claim), " not found");
  }
  if (claim->lost || (claim->bound() && volume_of(storage, *claim, read) == nullptr)) {
    return invalid(titled(used.claim), " bound to non-existent persistentvolume \"", claim->volume, "\"");
  }
  if (claim->deleting) return invalid(titled(used.claim), " is being deleted");
  if (used.ephemeral && claim->controller_uid.text() != pod.ref.uid) {
    return invalid("PVC ", used.claim, " was not created for pod ", pod.ref.ns, "/", pod.ref.name,
                   " (pod is not owner)");
  }
  return claim->bound() ? std::nullopt : fault_of_unbound(storage, *claim, read);
}

// One pod's claims, to be matched on one node after another. Valid until the Cluster changes.
class Matcher {
 public:
  Matcher(const Storage& storage, const Pod& pod, Topics& read) : storage_(storage) {
    for (const VolumeClaimInfo* claim : volume_claims_of(storage, pod, read)) {
      if (storage.awaits_choice(*claim)) {
        read.add(storage.class_changed(claim->asks.storage_class));
        read.add(storage.setup_changed());
        needs_.push_back(need_of(*claim, pod));
      } else if (const VolumeInfo* volume = volume_of(storage, *claim, read)) {
        if (volume->migrated_reach) read.add(storage.node_use_changed());
        if (volume->reach || volume->migrated_reach) bound_.push_back(volume);
      }
    }
    std::ranges::stable_sort(needs_, {}, [](const Need& need) { return need.claim->asks.bytes; });
  }

  bool fits_anywhere() const { return bound_.empty() && needs_.empty(); }

  // The error is why the node will not do.
  std::expected<VolumeChoices, std::string_view> match(const Node& node) {
    for (const VolumeInfo* volume : bound_) {
      if (!reaches(reach_on(*volume, node), node.labels)) return std::unexpected(kOutOfReach);
    }
    VolumeChoices choices;
    for (Need& need : needs_) {
      VolumeChoice choice{.claim = need.claim->name, .claim_uid = need.claim->uid};
      const VolumeInfo* volume = need.volume;
      if (volume != nullptr) {
        if (!reaches(volume->reach, node.labels)) return std::unexpected(kNoVolume);
      } else if (!need.selected_node) {
        volume = smallest_free(need, node, choices);
      } else if (*need.selected_node != node.name && !need.spans_nodes) {
        return std::unexpected(kNoVolume);
      }
      if (volume != nullptr) {
        choice.volume = volume->name;
        choice.volume_uid = volume->uid;
      } else {
        if (!can_provision(need, node)) return std::unexpected(kNoVolume);
        if (!has_space(need, node)) return std::unexpected(kNoSpace);
        choice.selected_node = need.selected_node.value_or(node.name);
      }
      choices.push_back(std::move(choice));
    }
    return choices;
  }

 private:
  struct Need {
    const VolumeClaimInfo* claim;
    const StorageClassInfo* storage_class;
    // At most one of these two is settled already, in the API server or by a planned pod.
    const VolumeInfo* volume = nullptr;
    std::optional<Name> selected_node;
    bool spans_nodes = false;
    // The volumes on each shelf that would do, smallest first. Many nodes share a shelf.
    std::map<const Storage::Shelf*, std::vector<const VolumeInfo*>> suitable;
  };

  Need need_of(const VolumeClaimInfo& claim, const Pod& pod) const {
    Need need{&claim, storage_.find<StorageClassInfo>(claim.asks.storage_class)};
    const VolumeChoice* choice = storage_.choice_for(claim);
    if (claim.selected_node) {
      need.selected_node = claim.selected_node;
    } else if (const VolumeInfo* prebound = storage_.prebound(claim)) {
      need.volume = prebound;
    } else if (choice != nullptr && choice->volume.empty()) {
      need.selected_node = choice->selected_node;
    } else if (choice != nullptr) {
      need.volume = storage_.find<VolumeInfo>(choice->volume);
    }
    // Lone pods wait until the first has had a shared volume made. A gang's members cannot, so they take
    // it that the volume will reach them, and the binder checks that it does.
    need.spans_nodes =
        (claim.asks.access & (VolumeTraits::kReadWriteMany | VolumeTraits::kReadOnlyMany)) != 0 &&
        storage_.chosen_by_gang(claim, pod.gang_name);
    return need;
  }

  const Reach& reach_on(const VolumeInfo& volume, const Node& node) const {
    const auto* csi_node = volume.migrated_reach ? storage_.find<CsiNodeInfo>(node.name) : nullptr;
    const bool migrated =
        csi_node != nullptr && std::ranges::contains(csi_node->migrated_plugins, volume.csi.plugin);
    return migrated ? volume.migrated_reach : volume.reach;
  }

  const std::vector<const VolumeInfo*>& suitable_on(const Storage::Shelf& shelf, Need& need) const {
    const auto [known, is_new] = need.suitable.try_emplace(&shelf);
    const VolumeClaimInfo& claim = *need.claim;
    if (!is_new || !claim.selector) return known->second;
    for (auto entry = shelf.lower_bound({claim.asks.bytes, Name()}); entry != shelf.end(); ++entry) {
      const VolumeInfo& volume = *storage_.find<VolumeInfo>(entry->second);
      const VolumeTraits& offers = volume.offers;
      if ((offers.access & claim.asks.access) == claim.asks.access && offers.block == claim.asks.block &&
          offers.attributes_class == claim.asks.attributes_class && claim.selector->matches(volume.labels) &&
          !storage_.chosen(volume)) {
        known->second.push_back(&volume);
      }
    }
    return known->second;
  }

  const VolumeInfo* smallest_free(Need& need, const Node& node, const VolumeChoices& taken) const {
    const auto rank = [](const VolumeInfo* volume) { return std::tie(volume->offers.bytes, volume->name); };
    const VolumeInfo* best = nullptr;
    for (const Storage::Shelf* shelf : storage_.free_volumes_near(need.storage_class->name, node.labels)) {
      for (const VolumeInfo* volume : suitable_on(*shelf, need)) {
        if (best != nullptr && rank(volume) >= rank(best)) break;
        if (reaches(volume->reach, node.labels) &&
            !std::ranges::contains(taken, volume->name, &VolumeChoice::volume)) {
          best = volume;
          break;
        }
      }
    }
    return best;
  }

  static bool can_provision(const Need& need, const Node& node) {
    return !need.storage_class->provisioner.empty() &&
           reaches(need.storage_class->allowed_topologies, node.labels);
  }

  bool has_space(const Need& need, const Node& node) const {
    if (!tracks_capacity(storage_, *need.storage_class)) return true;
    for (const Storage::Shelf* shelf : storage_.capacities_near(need.storage_class->name, node.labels)) {
      for (auto entry = shelf->lower_bound({need.claim->asks.bytes, Name()}); entry != shelf->end();
           ++entry) {
        if (reaches(storage_.find<StorageCapacityInfo>(entry->second)->reach, node.labels)) return true;
      }
    }
    return false;
  }

  const Storage& storage_;
  std::vector<const VolumeInfo*> bound_;
  std::vector<Need> needs_;  // Smallest first.
};

}  // namespace

std::optional<Wait> VolumeBinding::admit(const Cluster& cluster, std::span<Pod* const> pods,
                                         Topics& read) const {
  for (const Pod* pod : pods) {
    for (const ClaimUse& used : pod->volumes.claims) {
      if (std::optional<Wait> wait = fault_of(cluster.storage(), *pod, used, read)) return wait;
    }
  }
  return std::nullopt;
}

NodeTest VolumeBinding::prepare(const Cluster& cluster, const Pod& pod, Topics& read) const {
  if (pod.volumes.claims.empty()) return nullptr;
  Matcher matcher(cluster.storage(), pod, read);
  if (matcher.fits_anywhere()) return nullptr;
  return [matcher = std::move(matcher)](const Node& node) mutable {
    const auto choices = matcher.match(node);
    return choices ? Verdict::fits() : Verdict::never(choices.error());
  };
}

void VolumeBinding::reserve(const Cluster& cluster, const Pod& pod, const Node& node,
                            Reservation& reservation) const {
  if (pod.volumes.claims.empty()) return;
  Topics unused;
  // There are none only under a profile that leaves out the filter.
  reservation.volumes = Matcher(cluster.storage(), pod, unused).match(node).value_or(VolumeChoices());
}

}  // namespace muster
