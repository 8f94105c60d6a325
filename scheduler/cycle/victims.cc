#include "scheduler/cycle/victims.h"

#include <algorithm>
#include <ranges>
#include <tuple>

namespace muster {
namespace {

// Sorts the pods that go first to the front.
auto eviction_order(const Pod& pod) {
  return std::tuple(pod.priority, absl::UnixEpoch() - pod.created, pod.ref.ns.text(),
                    std::string_view(pod.ref.name), std::string_view(pod.ref.uid));
}

void sort_units(Victims& victims) {
  auto order = [&](const VictimUnit& unit) {
    const VictimGroup& group = victims.groups[unit.group];
    const Pod& dearest = *group.seats[unit.end - 1].pod;
    const bool whole = std::cmp_greater(unit.end, group.surplus);
    // Room that is only held costs nobody their work.
    return std::tuple(!dearest.nominated, dearest.priority, whole, eviction_order(dearest));
  };
  std::ranges::sort(victims.units, {}, order);
}

}  // namespace

bool expected_to_leave(const Pod& pod, absl::Time now, Roster& roster) {
  if (!pod.terminating) return pod.condemned;
  const absl::Time overdue = pod.grace_ends + absl::Minutes(1);
  if (overdue > now) roster.wake_at(overdue);
  return overdue > now;
}

VictimRules::VictimRules(const Workbench& bench, Roster& roster, int32_t priority)
    : bench_(bench),
      roster_(roster),
      priority_(priority),
      queue_(roster.ready.front().pod->queue),
      holds_room_(std::ranges::any_of(roster.ready,
                                      [](const Member& m) { return !last_nomination(*m.pod).empty(); })) {
  for (const Member& member : roster.ready) {
    auto alike = [&](const Member& other) {
      return other.pod->shape == member.pod->shape && other.shard == member.shard;
    };
    if (std::ranges::none_of(one_of_each_shape_, alike)) one_of_each_shape_.push_back(member);
  }
}

bool VictimRules::outranks(const Pod& pod) const {
  if (pod.gang == nullptr && bench_.cluster.policy().eviction.scope != EvictionPolicy::Scope::kAll)
    return false;
  return pod.priority < priority_ && (pod.queue == queue_ || pod.queue == nullptr || !pod.queue->declared);
}

// A lapsed gang may be evicted by anyone while a member still waits, unless room is held for that member.
bool VictimRules::is_forfeit(const Gang* gang) {
  if (gang == nullptr || !gang->lapsed) return false;
  const auto [known, added] = forfeit_.try_emplace(gang);
  if (added) {
    known->second = std::ranges::any_of(gang->members, &Pod::waiting) &&
                    std::ranges::none_of(gang->members, &Pod::nominated);
  }
  return known->second;
}

VictimRules::Fate VictimRules::fate(const Pod& pod) {
  if (pod.leaving()) return fate_of_leaving(pod);
  if (pod.gang == roster_.gang || !(outranks(pod) || is_forfeit(pod.gang)) || protected_.contains(&pod)) {
    return Fate::kStays;
  }
  return pod.nominated || !is_shielded(pod) ? Fate::kMayGo : Fate::kStays;
}

VictimRules::Fate VictimRules::fate_of_leaving(const Pod& pod) {
  // Beside a nominated pod, its victim takes the same room twice. To leave it there would evict others.
  if (!outranks(pod) && !holds_room_ && std::ranges::none_of(pod.node->pods, &Pod::nominated))
    return Fate::kStays;
  return expected_to_leave(pod, bench_.now, roster_) ? Fate::kLeaves : Fate::kStays;
}

bool VictimRules::is_shielded(const Pod& pod) {
  if (pod.mirror || !pod.preemptible) return true;
  if (pod.planned()) {
    roster_.read.add(bench_.cluster.bound_pods_changed());
    return true;
  }
  if (pod.spared_until > bench_.now) {
    roster_.wake_at(pod.spared_until);
    return true;
  }
  const std::vector<const Budget*> budgets = bench_.cluster.budgets().covering(pod);
  if (budgets.empty()) return false;
  roster_.read.add(bench_.cluster.budgets().changed());
  // The Eviction API refuses a pod that is under two budgets.
  return budgets.size() > 1 || budgets.front()->remaining() <= 0;
}

std::vector<Pod*> VictimRules::over_budget(std::span<Pod* const> pods) {
  absl::flat_hash_map<const Budget*, int> spent;
  std::vector<Pod*> over;
  for (Pod* pod : pods) {
    if (pod->nominated) continue;
    for (const Budget* budget : bench_.cluster.budgets().covering(*pod)) {
      if (++spent[budget] > budget->remaining()) over.push_back(pod);
    }
  }
  return over;
}

// At least as many members as the node could take with every possible victim gone.
int64_t VictimRules::room_for_members(const Node& node) {
  auto goes = [&](const Pod& pod) { return fate(pod) != Fate::kStays; };
  std::optional<Node> copy;
  if (std::ranges::any_of(node.pods, [&](const Pod* pod) { return goes(*pod); })) copy = without(node, goes);
  const Node& cleared = copy ? *copy : node;
  int64_t room = 0;
  for (const auto& [pod, shard] : one_of_each_shape_) {
    if (!judge(bench_.profiles.of(pod->scheduler, shard), shard, *pod->shape, cleared).verdict.ok()) continue;
    Int128 copies = roster_.missing;
    for (const auto& [resource, amount] : pod->shape->requests) {
      // The filters passed, so a resource with no room for one is a resource that they ignore.
      if (cleared.free(resource) >= amount) copies = std::min(copies, cleared.free(resource) / amount);
    }
    room += static_cast<int64_t>(copies);
  }
  return room;
}

std::optional<Victims> VictimRules::collect(bool whole_queue) {
  const NodeTable& nodes = bench_.cluster.nodes();
  std::vector<bool> could_fit(nodes.slots());
  for (const Member& member : one_of_each_shape_) {
    const Ranking& ranking = bench_.chooser.ranking(member);
    for (const Node* node : nodes.by_name())
      could_fit[node->id] = could_fit[node->id] || ranking.could_fit(node->id);
  }

  Victims victims;
  std::vector<Pod*> candidates;
  int64_t room = 0;
  for (NodeId id = 0; id < nodes.slots(); ++id) {
    const int64_t here = could_fit[id] ? room_for_members(nodes[id]) : 0;
    room += here;
    if (here == 0 && !whole_queue) continue;
    for (Pod* pod : nodes[id].pods) {
      if (here == 0 && pod->queue != queue_) continue;
      if (const Fate its_fate = fate(*pod); its_fate != Fate::kStays) {
        (its_fate == Fate::kLeaves ? victims.leaving : candidates).push_back(pod);
      }
    }
  }
  if (room < roster_.missing) return std::nullopt;

  const absl::flat_hash_set<const Pod*> in_the_way(candidates.begin(), candidates.end());
  absl::flat_hash_set<std::pair<const Gang*, bool>> grouped;
  for (Pod* pod : candidates) {
    if (pod->gang == nullptr || grouped.emplace(pod->gang, pod->nominated).second)
      add_group(victims, *pod, in_the_way);
  }
  sort_units(victims);
  return victims;
}

void VictimRules::add_group(Victims& victims, Pod& first, const absl::flat_hash_set<const Pod*>& in_the_way) {
  VictimGroup group{.may_go_whole = true};
  std::vector<Pod*> pods;
  for (Pod* pod : first.gang != nullptr ? first.gang->members : std::vector{&first}) {
    if (pod->node == nullptr || pod->leaving() || pod->nominated != first.nominated) continue;
    if (fate(*pod) == Fate::kMayGo) {
      pods.push_back(pod);
    } else {
      group.may_go_whole = false;
    }
  }
  if (first.gang != nullptr && !first.gang->name.empty() && !first.nominated) {
    const Census census = take_census(*first.gang);
    if (census.minimum > 0)
      group.surplus = std::max(0, census.placed - census.planned + census.succeeded - census.minimum);
    // A member that ends, or a new one that is bound, can free the others.
    if (!group.may_go_whole) roster_.read.add(bench_.cluster.bound_pods_changed());
  }
  std::ranges::sort(
      pods, {}, [&](const Pod* pod) { return std::pair(!in_the_way.contains(pod), eviction_order(*pod)); });
  group.may_go_whole = group.may_go_whole && over_budget(pods).empty();
  const size_t elastic = std::min<size_t>(group.surplus, pods.size());
  if (elastic == 0 && !group.may_go_whole) return;

  // The rest go as one, at the priority of the dearest.
  std::ranges::sort(pods | std::views::drop(elastic), {},
                    [](const Pod* pod) { return eviction_order(*pod); });
  for (Pod* pod : pods) group.seats.push_back(Seat::of(*pod));
  for (size_t i = 0; i < elastic; ++i) victims.units.push_back({victims.groups.size(), i, i + 1});
  if (elastic < pods.size()) victims.units.push_back({victims.groups.size(), elastic, pods.size()});
  victims.groups.push_back(std::move(group));
}

}  // namespace muster
