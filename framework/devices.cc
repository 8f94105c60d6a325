#include "framework/devices.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <set>
#include <tuple>
#include <utility>

#include <absl/container/flat_hash_set.h>
#include <absl/functional/overload.h>

#include "framework/queue.h"

namespace muster {
namespace {

Usage gpus_of(const Allocation& allocation) {
  Usage gpus;
  for (const AllocatedDevice& device : allocation.devices) {
    const Name resource = gpu_resource_of(device.id.driver);
    if (!resource.empty() && !device.admin_access) gpus.set(resource, gpus[resource] + 1);
  }
  return gpus;
}

// Adds `sign` times `gpus` to each queue that has one of `users`.
void charge(const std::vector<const Pod*>& users, const Usage& gpus, int sign, News& news) {
  if (gpus.empty()) return;
  std::vector<const Queue*> charged;
  for (const Pod* user : users) {
    if (user->queue == nullptr || std::ranges::contains(charged, user->queue)) continue;
    charged.push_back(user->queue);
    user->queue->charge(&Books::used, user->node->pools, gpus, sign);
    if (user->departing()) user->queue->charge(&Books::leaving, user->node->pools, gpus, sign);
    if (user->reserved) user->queue->charge(&Books::reserved, user->node->pools, gpus, sign);
    for (const Queue* queue = user->queue; queue != nullptr; queue = queue->above) {
      news.announce(queue->changed);
      if (sign > 0) queue->announce_levels(user->node->pools, news);
    }
  }
}

}  // namespace

void Devices::apply(DeviceChange change, News& news) {
  std::visit(absl::Overload{[&]<typename Info>(Set<Info>& one) { set(std::move(one.info), news); },
                            [&]<typename Info>(Remove<Info>& one) { remove(one.info, news); },
                            [&]<typename Info>(Replace<Info>& kind) { replace(std::move(kind.all), news); }},
             change);
  for (const NamePair& pool : std::set(std::from_range, std::exchange(changed_pools_, {})))
    refresh_pool(pool);
}

std::vector<DeviceChange> Devices::contents() const {
  Replace<SliceInfo> slices;
  for (const auto& [name, slice] : slices_) slices.all.push_back(*slice);
  Replace<ClaimInfo> claims;
  for (const auto& [key, claim] : claims_) {
    if (claim.info) claims.all.push_back(*claim.info);
  }
  std::vector<DeviceChange> lists;
  if (reads_slices_) lists.emplace_back(std::move(slices));
  if (reads_classes_) lists.emplace_back(listing<DeviceClassInfo>(classes_ | std::views::values));
  if (reads_claims_) lists.emplace_back(std::move(claims));
  return lists;
}

void Devices::set(SliceInfo info, News& news) {
  const auto old = slices_.find(info.name);
  if (old != slices_.end() && static_cast<const SliceInfo&>(*old->second) == info) return;
  remove(info, news);
  auto slice = std::make_unique<Slice>(std::move(info), ++slices_version_);
  pools_[changed_pools_.emplace_back(slice->driver, slice->pool)].push_back(slice.get());
  std::unique_ptr<Slice>& slot = slices_[slice->name];
  slot = std::move(slice);
  news.announce(catalog_changed_);
}

void Devices::remove(const SliceInfo& info, News& news) {
  const auto found = slices_.find(info.name);
  if (found == slices_.end()) return;
  Slice& slice = *found->second;
  set_current(slice, false);
  std::erase(pools_[changed_pools_.emplace_back(slice.driver, slice.pool)], &slice);
  slices_.erase(found);
  ++slices_version_;
  news.announce(catalog_changed_);
}

void Devices::replace(std::vector<SliceInfo> all, News& news) {
  if (!std::exchange(reads_slices_, true)) news.announce(catalog_changed_);
  absl::flat_hash_set<Name> gone;
  for (const auto& [name, slice] : slices_) gone.insert(name);
  for (const SliceInfo& info : all) gone.erase(info.name);
  for (const Name& name : gone) remove(SliceInfo{.name = name}, news);
  for (SliceInfo& info : all) set(std::move(info), news);
}

void Devices::refresh_pool(const NamePair& pool) {
  const std::vector<Slice*>& slices = pools_[pool];
  if (slices.empty()) {
    pools_.erase(pool);
    return;
  }
  const int64_t newest = std::ranges::max(slices, {}, &Slice::generation)->generation;
  const int64_t present = std::ranges::count(slices, newest, &Slice::generation);
  absl::flat_hash_set<Name> names;
  bool complete = true;
  bool valid = true;
  for (Slice* slice : slices) {
    set_current(*slice, slice->generation == newest);
    if (!slice->current) continue;
    complete &= slice->slices_in_pool == present;
    for (const DeviceInfo& device : slice->devices) valid &= names.insert(device.id.device).second;
  }
  for (Slice* slice : slices) {
    slice->pool_state = !valid     ? Slice::Pool::kInvalid
                        : complete ? Slice::Pool::kSound
                                   : Slice::Pool::kIncomplete;
  }
}

void Devices::set_current(Slice& slice, bool current) {
  if (std::exchange(slice.current, current) == current) return;
  if (const Name resource = gpu_resource_of(slice.driver); !resource.empty()) {
    capacity_.add(Resources{{resource, std::ssize(slice.devices)}}, current ? 1 : -1);
  }
  std::vector<const Slice*>& listed = slices_by_node_[slice.reach.node];
  if (current) {
    const auto order = [](const Slice* s) { return std::tie(s->driver, s->pool, s->name); };
    listed.insert(std::ranges::lower_bound(listed, order(&slice), {}, order), &slice);
    return;
  }
  std::erase(listed, &slice);
  if (listed.empty()) slices_by_node_.erase(slice.reach.node);
}

Devices::Slices Devices::local_slices(const Name& node) const {
  const auto found = slices_by_node_.find(node);
  return found != slices_by_node_.end() ? Slices(found->second) : Slices();
}

void Devices::set(DeviceClassInfo info, News& news) {
  DeviceClassInfo& known = classes_[info.name];
  if (known == info) return;
  known = std::move(info);
  news.announce(catalog_changed_);
}

void Devices::remove(const DeviceClassInfo& info, News& news) {
  if (classes_.erase(info.name) > 0) news.announce(catalog_changed_);
}

void Devices::replace(std::vector<DeviceClassInfo> all, News& news) {
  reads_classes_ = true;
  classes_.clear();
  for (DeviceClassInfo& info : all) set(std::move(info), news);
  news.announce(catalog_changed_);
}

const DeviceClassInfo* Devices::find_class(const Name& name) const {
  const auto found = classes_.find(name);
  return found != classes_.end() ? &found->second : nullptr;
}

// Takes the claim out of its queues, runs `edit`, and puts it back.
void Devices::edit_claim(const NamePair& key, News& news, auto edit) {
  const auto entry = claims_.try_emplace(key).first;
  Claim& claim = entry->second;
  charge(claim.users, claim.gpus, -1, news);
  edit(claim);
  const std::optional<ClaimChoice> choice = choice_of(claim, key.second);
  claim.gpus = choice ? gpus_of(*choice->allocation) : Usage();
  charge(claim.users, claim.gpus, 1, news);
  news.announce(claim_changed(key.first, key.second));
  if (!claim.info && claim.users.empty()) claims_.erase(entry);
}

void Devices::hold(const Allocation* allocation, int sign, News& news) {
  if (allocation == nullptr) return;
  bool changed = false;
  for (const AllocatedDevice& device : allocation->devices) {
    if (device.admin_access) continue;
    const int holds = holds_[device.id] += sign;
    changed |= holds == (sign > 0 ? 1 : 0);
    if (holds == 0) holds_.erase(device.id);
  }
  if (changed) news.announce(use_changed_);
  if (changed && sign < 0) news.announce(device_freed_);
}

void Devices::set(ClaimInfo info, News& news) {
  edit_claim({info.ref.ns, info.ref.name}, news, [&](Claim& claim) {
    hold(info.allocation.get(), 1, news);
    if (claim.info) hold(claim.info->allocation.get(), -1, news);
    claim.info = std::move(info);
  });
}

void Devices::remove(const ClaimInfo& info, News& news) {
  edit_claim({info.ref.ns, info.ref.name}, news, [&](Claim& claim) {
    if (claim.info) hold(claim.info->allocation.get(), -1, news);
    claim.info.reset();
  });
}

void Devices::replace(std::vector<ClaimInfo> all, News& news) {
  if (!std::exchange(reads_claims_, true)) news.announce(catalog_changed_);
  absl::flat_hash_set<NamePair> gone;
  for (const auto& [key, claim] : claims_) gone.insert(key);
  for (const ClaimInfo& info : all) gone.erase(NamePair(info.ref.ns, info.ref.name));
  for (ClaimInfo& info : all) set(std::move(info), news);
  for (const auto& [ns, name] : gone) remove(ClaimInfo{.ref = {ns, name}}, news);
}

void Devices::count(const Pod& pod, int sign, News& news) {
  for (const ClaimChoice& choice : pod.reservation.devices) hold(choice.allocation.get(), sign, news);
  for (const PodClaim& named : pod.claims) {
    if (named.claim.empty()) continue;
    edit_claim({pod.ref.ns, named.claim}, news, [&](Claim& claim) {
      if (sign > 0) {
        claim.users.push_back(&pod);
      } else {
        std::erase(claim.users, &pod);
      }
    });
  }
}

const Topic& Devices::claim_changed(const Name& ns, const Name& name) const {
  const std::hash<std::string_view> hash;
  return claims_changed_[(hash(ns.text()) + hash(name.text())) % claims_changed_.size()];
}

const ClaimInfo* Devices::find_claim(const Name& ns, const Name& name) const {
  const auto found = claims_.find({ns, name});
  return found != claims_.end() && found->second.info ? &*found->second.info : nullptr;
}

// Null unless the claim exists.
const Devices::Claim* Devices::claim_of(const Pod& pod, const PodClaim& named) const {
  const auto found = claims_.find({pod.ref.ns, named.claim});
  return found != claims_.end() && found->second.info ? &found->second : nullptr;
}

std::optional<ClaimChoice> Devices::choice_of(const Claim& claim, const Name& name) {
  if (claim.info && claim.info->allocation) return ClaimChoice{claim.info->ref, claim.info->allocation};
  for (const Pod* user : claim.users) {
    for (const ClaimChoice& choice : user->reservation.devices) {
      // A copy of an allocation that the claim has since lost counts for nothing.
      if (claim.info ? choice.fresh && choice.claim == claim.info->ref : choice.claim.name == name)
        return choice;
    }
  }
  return std::nullopt;
}

std::optional<ClaimChoice> Devices::choice_of(const ClaimInfo& claim) const {
  return choice_of(claims_.at({claim.ref.ns, claim.ref.name}), claim.ref.name);
}

bool Devices::contested(const ClaimInfo& claim) const {
  const std::optional<ClaimChoice> choice = choice_of(claim);
  if (!choice || claim.allocation) return false;
  const auto own =
      std::ranges::count_if(claims_.at({claim.ref.ns, claim.ref.name}).users, [&](const Pod* user) {
        return std::ranges::contains(user->reservation.devices, claim.ref, &ClaimChoice::claim);
      });
  return std::ranges::any_of(choice->allocation->devices, [&](const AllocatedDevice& device) {
    return !device.admin_access && holds_.at(device.id) > own;
  });
}

bool Devices::full(const ClaimInfo& claim, const Pod& pod) const {
  const std::vector<const Pod*>& users = claims_.at({claim.ref.ns, claim.ref.name}).users;
  if (claim.reserved_for.size() + users.size() < kMaxPodsPerClaim) return false;
  absl::flat_hash_set<std::string_view> uids(claim.reserved_for.begin(), claim.reserved_for.end());
  for (const Pod* user : users) uids.insert(user->ref.uid);
  return uids.size() >= kMaxPodsPerClaim && !uids.contains(pod.ref.uid);
}

bool Devices::begun(const Pod& pod) const {
  return std::ranges::any_of(pod.claims, [&](const PodClaim& named) {
    const Claim* claim = claim_of(pod, named);
    return claim != nullptr && std::ranges::contains(claim->info->reserved_for, pod.ref.uid);
  });
}

std::vector<ClaimRelease> Devices::releases_for(const Pod& pod, Topics& read) const {
  std::vector<ClaimRelease> releases;
  for (const PodClaim& named : pod.claims) {
    read.add(claim_changed(pod.ref.ns, named.claim));
    const Claim* claim = claim_of(pod, named);
    if (claim == nullptr || !claim->info->allocation) continue;
    const ClaimInfo& info = *claim->info;
    // A pod that is about to be written into the claim needs the allocation to stay.
    const bool awaited = std::ranges::any_of(claim->users, [&](const Pod* user) {
      return user->planned() && !std::ranges::contains(info.reserved_for, user->ref.uid);
    });
    // An allocation that is reserved for nobody may have been made ahead on purpose. It goes only if it
    // may be what keeps the pod off the nodes.
    const bool in_the_way = info.reserved_for.empty() && claim->users.empty() && info.allocation->nodes &&
                            std::ranges::contains(read, device_freed_);
    if (in_the_way || (!awaited && std::ranges::contains(info.reserved_for, pod.ref.uid))) {
      releases.push_back({info.ref, info.resource_version, pod.ref.name, pod.ref.uid});
    }
  }
  return releases;
}

Usage Devices::fewest_gpus(const ClaimInfo& claim) const {
  Usage gpus;
  for (const DeviceRequest& request : claim.requests) {
    for (const Name& driver : kGpuDrivers) {
      std::optional<int64_t> fewest;
      for (const DeviceOption& option : request.options) {
        const DeviceClassInfo* device_class = find_class(option.device_class);
        const bool of_driver = option.selectors.driver == driver ||
                               (device_class != nullptr && device_class->selectors.driver == driver);
        fewest =
            std::min(fewest.value_or(option.count), of_driver && !option.admin_access ? option.count : 0);
      }
      gpus.add(Resources{{gpu_resource_of(driver), fewest.value_or(0)}});
    }
  }
  return gpus;
}

GpuAsk Devices::gpus_for(std::span<const Pod* const> pods) const {
  GpuAsk ask;
  absl::flat_hash_map<const Claim*, int> placed_users;  // Among `pods`.
  for (const Pod* pod : pods) {
    for (const PodClaim& named : pod->claims) {
      const Claim* claim = claim_of(*pod, named);
      ask.open |= claim == nullptr;
      if (claim != nullptr) placed_users[claim] += pod->node != nullptr ? 1 : 0;
    }
  }
  for (const auto& [claim, placed] : placed_users) {
    if (std::ranges::count(claim->users, pods.front()->queue, &Pod::queue) > placed) continue;
    const bool chosen = choice_of(*claim, claim->info->ref.name).has_value();
    ask.open |= !chosen;
    ask.total.add(chosen ? claim->gpus : fewest_gpus(*claim->info));
    if (placed > 0) ask.counted.add(claim->gpus);
  }
  return ask;
}

}  // namespace muster
