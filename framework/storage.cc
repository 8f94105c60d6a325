#include "framework/storage.h"

#include <algorithm>
#include <ranges>
#include <tuple>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/functional/overload.h>

namespace muster {
namespace {

template <typename Map>
const Map::mapped_type* find_in(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found != map.end() ? &found->second : nullptr;
}

// Changes the entry, and keeps none that is empty.
template <typename Map>
void edit(Map& map, const typename Map::key_type& key, auto change) {
  const auto entry = map.try_emplace(key).first;
  change(entry->second);
  if (entry->second.empty()) map.erase(entry);
}

template <typename Map>
void add(Map& counts, const typename Map::key_type& key, int sign) {
  int& count = counts[key];
  count += sign;
  if (count == 0) counts.erase(key);
}

template <typename Key>
void add(std::set<Key>& keys, const Key& key, int sign) {
  if (sign > 0) {
    keys.insert(key);
  } else {
    keys.erase(key);
  }
}

// A Topic for each name that somebody waits on, whether or not such an object exists.
class NamedTopics {
 public:
  Topic get(const Name& name) {
    if (topics_.size() >= collect_at_) {
      std::erase_if(topics_, [](const auto& entry) { return !entry.second.watched(); });
      collect_at_ = 2 * topics_.size() + 64;
    }
    return topics_[name];
  }
  void announce(const Name& name, News& news) const {
    if (const Topic* topic = find_in(topics_, name)) news.announce(*topic);
  }

 private:
  std::map<Name, Topic> topics_;
  size_t collect_at_ = 0;
};

// Files objects under a label that a node needs for them to reach it.
class Shelves {
 public:
  void file(const Reach& reach, int64_t bytes, const Name& name, int sign) {
    const std::pair entry(bytes, name);
    if (!reach) return add(anywhere_, entry, sign);
    for (const NodeTerm& term : reach->terms) {
      const Requirement* anchor = anchor_of(term);
      if (anchor == nullptr) {
        add(anywhere_, entry, sign);
        continue;
      }
      edit(by_label_, anchor->key, [&](auto& by_value) {
        for (const Name& value : anchor->values) {
          edit(by_value, value, [&](Storage::Shelf& shelf) { add(shelf, entry, sign); });
        }
      });
    }
  }

  std::vector<const Storage::Shelf*> near(const Labels& labels) const {
    std::vector<const Storage::Shelf*> shelves;
    if (!anywhere_.empty()) shelves.push_back(&anywhere_);
    for (const auto& [key, by_value] : by_label_) {
      const Name* value = labels.find(key);
      if (const auto* shelf = value != nullptr ? find_in(by_value, *value) : nullptr)
        shelves.push_back(shelf);
    }
    return shelves;
  }

  bool empty() const { return anywhere_.empty() && by_label_.empty(); }

 private:
  static const Requirement* anchor_of(const NodeTerm& term) {
    const Requirement* anchor = nullptr;
    for (const Requirement& requirement : term.labels.requirements) {
      if (requirement.op != Requirement::Operator::kIn) continue;
      if (anchor == nullptr || requirement.key.text() == "kubernetes.io/hostname") anchor = &requirement;
    }
    return anchor;
  }

  Storage::Shelf anywhere_;
  std::map<Name, std::map<Name, Storage::Shelf>> by_label_;
};

template <typename Info>
struct Table {
  absl::flat_hash_map<Name, Info> all;
  bool readable = false;
};

struct NodeEntry : Storage::NodeUse {
  bool empty() const { return claims.empty() && disks.empty() && migrated.empty() && attachments.empty(); }
};

// How many pods of each gang hold each choice.
using Holders = std::map<std::pair<VolumeChoice, Name>, int>;

}  // namespace

bool reaches(const Reach& reach, const Labels& node_labels) {
  return !reach || std::ranges::any_of(reach->terms, [&](const NodeTerm& term) {
    return !(term.labels.requirements.empty() && term.name.empty()) && term.labels.matches(node_labels);
  });
}

struct Storage::State {
  template <typename Info>
  void set(Info info, News& news) {
    const auto [entry, is_new] = std::get<Table<Info>>(tables).all.try_emplace(info.name);
    if (!is_new) {
      if (entry->second == info) return;
      index(entry->second, -1, news);
    }
    entry->second = std::move(info);
    index(entry->second, 1, news);
  }

  template <typename Info>
  void remove(const Name& name, News& news) {
    if (const auto old = std::get<Table<Info>>(tables).all.extract(name)) index(old.mapped(), -1, news);
  }

  template <typename Info>
  void replace(std::vector<Info> all, News& news) {
    Table<Info>& table = std::get<Table<Info>>(tables);
    if (!std::exchange(table.readable, true)) news.announce(setup_changed);
    absl::flat_hash_set<Name> gone;
    for (const auto& [name, info] : table.all) gone.insert(name);
    for (const Info& info : all) gone.erase(info.name);
    for (const Name& name : gone) remove<Info>(name, news);
    for (Info& info : all) set(std::move(info), news);
  }

  // Each of these adds an object to what is derived from it, or takes it out, and wakes its readers.

  void index(const VolumeInfo& volume, int sign, News& news) {
    if (!volume.claim.empty()) {
      edit(volumes_by_claim, volume.claim, [&](std::set<Name>& names) { add(names, volume.name, sign); });
    } else if (volume.available && !volume.deleting) {
      edit(free_volumes, volume.offers.storage_class,
           [&](Shelves& shelves) { shelves.file(volume.reach, volume.offers.bytes, volume.name, sign); });
    }
    volume_topics.announce(volume.name, news);
    class_topics.announce(volume.offers.storage_class, news);
    news.announce(node_use_changed);
  }

  void index(const VolumeClaimInfo& claim, int /*sign*/, News& news) const {
    claim_topics.announce(claim.name, news);
    if (users.contains(claim.name)) news.announce(node_use_changed);
    // A claim that is gone or bound elsewhere lets go of the volume chosen for it.
    if (choices_by_claim.contains(claim.name)) class_topics.announce(claim.asks.storage_class, news);
  }

  void index(const StorageClassInfo& storage_class, int /*sign*/, News& news) const {
    class_topics.announce(storage_class.name, news);
    news.announce(node_use_changed);
  }

  void index(const CsiNodeInfo& node, int sign, News& news) {
    for (const auto& [driver, limit] : node.limits) add(limiting_nodes, driver, sign);
    news.announce(node_use_changed);
  }

  void index(const CsiDriverInfo& /*driver*/, int /*sign*/, News& news) const {
    news.announce(setup_changed);
  }

  void index(const StorageCapacityInfo& capacity, int sign, News& news) {
    edit(capacities, capacity.storage_class, [&](Shelves& shelves) {
      shelves.file(capacity.reach, capacity.largest_volume, capacity.name, sign);
    });
    class_topics.announce(capacity.storage_class, news);
  }

  void index(const VolumeAttachmentInfo& attachment, int sign, News& news) {
    edit(nodes, attachment.node, [&](NodeUse& use) { add(use.attachments, attachment.name, sign); });
    if (sign < 0) news.announce(node_use_changed);
  }

  std::tuple<Table<VolumeInfo>, Table<VolumeClaimInfo>, Table<StorageClassInfo>, Table<CsiNodeInfo>,
             Table<CsiDriverInfo>, Table<StorageCapacityInfo>, Table<VolumeAttachmentInfo>>
      tables;

  std::map<Name, std::set<Name>> volumes_by_claim;
  std::map<Name, Shelves> free_volumes;  // By class.
  std::map<Name, Shelves> capacities;    // By class.
  std::map<Name, int> limiting_nodes;    // By driver.
  absl::flat_hash_map<Name, NodeEntry> nodes;
  std::map<Name, int> users;  // By claim.
  std::map<Name, Holders> choices_by_claim;
  std::map<Name, Holders> choices_by_volume;

  NamedTopics claim_topics;
  NamedTopics volume_topics;
  NamedTopics class_topics;
  Topic setup_changed;
  Topic node_use_changed;
};

Storage::Storage() : state_(std::make_unique<State>()) {}
Storage::~Storage() = default;

void Storage::apply(StorageChange change, News& news) {
  State& state = *state_;
  std::visit(
      absl::Overload{[&]<typename Info>(Set<Info>& one) { state.set(std::move(one.info), news); },
                     [&]<typename Info>(Remove<Info>& one) { state.remove<Info>(one.info.name, news); },
                     [&]<typename Info>(Replace<Info>& kind) { state.replace(std::move(kind.all), news); }},
      change);
}

std::vector<StorageChange> Storage::contents() const {
  std::vector<StorageChange> lists;
  auto list = [&]<typename Info>(const Table<Info>& table) {
    if (table.readable) lists.emplace_back(listing<Info>(table.all | std::views::values));
  };
  std::apply([&](const auto&... tables) { (list(tables), ...); }, state_->tables);
  return lists;
}

void Storage::count(const Pod& pod, int sign, News& news) {
  const PodVolumes& volumes = pod.volumes;
  if (volumes.empty()) return;
  State& state = *state_;
  edit(state.nodes, pod.node->name, [&](NodeUse& use) {
    for (const ClaimUse& used : volumes.claims) add(use.claims, used.claim, sign);
    for (const InlineDisk& disk : volumes.disks) add(use.disks, disk, sign);
    for (const CsiVolume& volume : volumes.migrated) add(use.migrated, volume, sign);
  });
  // A pod that arrives can help too: another may then share its volume at no cost.
  if (sign < 0 || !volumes.migrated.empty()) news.announce(state.node_use_changed);
  for (const ClaimUse& used : volumes.claims) {
    add(state.users, used.claim, sign);
    state.claim_topics.announce(used.claim, news);
  }
  for (const VolumeChoice& choice : pod.reservation.volumes) {
    const auto hold = [&](Holders& holders) { add(holders, {choice, pod.gang_name}, sign); };
    edit(state.choices_by_claim, choice.claim, hold);
    if (choice.volume.empty()) continue;
    edit(state.choices_by_volume, choice.volume, hold);
    const auto* volume = find<VolumeInfo>(choice.volume);
    if (sign < 0 && volume != nullptr) state.class_topics.announce(volume->offers.storage_class, news);
  }
}

bool Storage::begun(const Pod& pod) const {
  return std::ranges::any_of(pod.volumes.claims, [&](const ClaimUse& used) {
    const auto* claim = find<VolumeClaimInfo>(used.claim);
    if (claim == nullptr || !awaits_choice(*claim)) return false;
    const VolumeInfo* volume = prebound(*claim);
    return claim->selected_node.has_value() || (volume != nullptr && volume->bound_by_controller);
  });
}

template <typename Info>
bool Storage::reads() const {
  return std::get<Table<Info>>(state_->tables).readable;
}

template <typename Info>
const Info* Storage::find(const Name& name) const {
  return find_in(std::get<Table<Info>>(state_->tables).all, name);
}

template bool Storage::reads<VolumeInfo>() const;
template bool Storage::reads<VolumeClaimInfo>() const;
template bool Storage::reads<StorageClassInfo>() const;
template bool Storage::reads<CsiNodeInfo>() const;
template bool Storage::reads<CsiDriverInfo>() const;
template bool Storage::reads<StorageCapacityInfo>() const;
template bool Storage::reads<VolumeAttachmentInfo>() const;
template const VolumeInfo* Storage::find(const Name&) const;
template const VolumeClaimInfo* Storage::find(const Name&) const;
template const StorageClassInfo* Storage::find(const Name&) const;
template const CsiNodeInfo* Storage::find(const Name&) const;
template const CsiDriverInfo* Storage::find(const Name&) const;
template const StorageCapacityInfo* Storage::find(const Name&) const;
template const VolumeAttachmentInfo* Storage::find(const Name&) const;

const Storage::NodeUse* Storage::use_of(const Name& node) const { return find_in(state_->nodes, node); }

int Storage::users(const Name& claim) const {
  const int* count = find_in(state_->users, claim);
  return count != nullptr ? *count : 0;
}

bool Storage::limited(const Name& driver) const { return state_->limiting_nodes.contains(driver); }

bool Storage::awaits_choice(const VolumeClaimInfo& claim) const {
  if (!claim.volume.empty()) return false;
  const auto* storage_class = find<StorageClassInfo>(claim.asks.storage_class);
  return storage_class != nullptr && storage_class->waits_for_consumer;
}

const VolumeChoice* Storage::choice_for(const VolumeClaimInfo& claim) const {
  const Holders* holders = find_in(state_->choices_by_claim, claim.name);
  if (holders == nullptr) return nullptr;
  for (const auto& [held, pods] : *holders) {
    if (held.first.claim_uid == claim.uid) return &held.first;
  }
  return nullptr;
}

bool Storage::chosen_by_gang(const VolumeClaimInfo& claim, const Name& gang) const {
  const VolumeChoice* choice = choice_for(claim);
  return choice != nullptr && !gang.empty() &&
         state_->choices_by_claim.at(claim.name).contains({*choice, gang});
}

bool Storage::chosen(const VolumeInfo& volume) const {
  const Holders* holders = find_in(state_->choices_by_volume, volume.name);
  return holders != nullptr && std::ranges::any_of(*holders, [&](const auto& entry) {
           const VolumeChoice& choice = entry.first.first;
           const auto* claim = find<VolumeClaimInfo>(choice.claim);
           return choice.volume_uid == volume.uid && claim != nullptr && claim->uid == choice.claim_uid &&
                  (claim->volume.empty() || claim->volume == volume.name);
         });
}

const VolumeInfo* Storage::prebound(const VolumeClaimInfo& claim) const {
  const std::set<Name>* names = find_in(state_->volumes_by_claim, claim.name);
  if (names == nullptr) return nullptr;
  for (const Name& name : *names) {
    const VolumeInfo& volume = *find<VolumeInfo>(name);
    const VolumeTraits& offers = volume.offers;
    if ((volume.claim_uid.empty() || volume.claim_uid == claim.uid) && !volume.deleting &&
        offers.storage_class == claim.asks.storage_class && offers.bytes >= claim.asks.bytes &&
        offers.block == claim.asks.block && offers.attributes_class == claim.asks.attributes_class) {
      return &volume;
    }
  }
  return nullptr;
}

std::vector<const Storage::Shelf*> Storage::free_volumes_near(const Name& storage_class,
                                                              const Labels& node_labels) const {
  const Shelves* shelves = find_in(state_->free_volumes, storage_class);
  return shelves != nullptr ? shelves->near(node_labels) : std::vector<const Shelf*>();
}

std::vector<const Storage::Shelf*> Storage::capacities_near(const Name& storage_class,
                                                            const Labels& node_labels) const {
  const Shelves* shelves = find_in(state_->capacities, storage_class);
  return shelves != nullptr ? shelves->near(node_labels) : std::vector<const Shelf*>();
}

Topic Storage::claim_changed(const Name& claim) const { return state_->claim_topics.get(claim); }

Topic Storage::volume_changed(const Name& volume) const { return state_->volume_topics.get(volume); }

Topic Storage::class_changed(const Name& storage_class) const {
  return state_->class_topics.get(storage_class);
}

const Topic& Storage::setup_changed() const { return state_->setup_changed; }

const Topic& Storage::node_use_changed() const { return state_->node_use_changed; }

}  // namespace muster
