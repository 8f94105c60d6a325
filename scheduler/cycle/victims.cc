#include "scheduler/cycle/victims.h"

#include <algorithm>
#include <ranges>

#include <absl/strings/str_cat.h>

namespace muster {
namespace {

// The value of `system-cluster-critical`. Such pods keep the cluster itself running.
constexpr int32_t kCriticalPriority = 2'000'000'000;

constexpr int kMaxOverdrafts = 8;

bool is_reclaim(Ground ground) { return ground == Ground::kQuota || ground == Ground::kShare; }

bool is_beyond_reclaim(const Pod& pod) { return pod.priority >= kCriticalPriority || is_tied_to_node(pod); }

}  // namespace

std::optional<Contender> contender_for(const Workbench& bench, Roster& roster) {
  const EvictionPolicy& policy = bench.cluster.policy().eviction;
  if (policy.scope == EvictionPolicy::Scope::kNone) return std::nullopt;
  Contender contender{.priority = INT32_MAX};
  for (const auto& [pod, shard] : roster.ready) {
    if (!pod->preempts || std::ranges::contains(policy.never_for, pod->scheduler)) return std::nullopt;
    if (pod->evicts_from > bench.now) {
      roster.wake_at(pod->evicts_from);
      return std::nullopt;
    }
    contender.priority = std::min(contender.priority, pod->priority);
  }
  const Queue& queue = *roster.ready.front().pod->queue;
  if (!queue.declared) return contender;
  // Any of its members may be the ones that start it, so it answers for the largest.
  std::vector<Pod*> pods = pods_of(roster.ready);
  if (std::ssize(pods) > roster.missing) {
    const Usage& capacity = bench.cluster.nodes().capacity();
    std::ranges::stable_sort(pods, std::greater(),
                             [&](const Pod* pod) { return dominant_share(pod->load(), capacity); });
    pods = required_first(roster, pods);
  }
  for (const Pod* pod : pods) contender.ask.add(bench.cluster, *pod);
  contender.entitlement = bench.entitlements.of(queue, contender.ask);
  return contender;
}

bool is_protected(const Cluster& cluster, const Pod& pod) {
  return !pod.preemptible || cluster.policy().eviction.scope == EvictionPolicy::Scope::kNone ||
         !cluster.budgets().covering(pod).empty() ||
         pod.queue->min_runtime.value_or(absl::ZeroDuration()) >
             runtime_of(pod).value_or(absl::ZeroDuration());
}

VictimRules::VictimRules(const Workbench& bench, Roster& roster, const Contender& contender)
    : bench_(bench),
      roster_(roster),
      contender_(contender),
      queue_(*roster.ready.front().pod->queue),
      allowance_(bench.entitlements, queue_, contender.ask, contender.entitlement) {
  absl::flat_hash_set<const Node*> nodes;
  for (const Seat& seat : contender.reserved) {
    if (nodes.insert(seat.node).second) in_held_room_.append_range(seat.node->pods);
  }
  // Room under a limit is held too, and pods anywhere in the queue can be in it.
  const Queue& limiting = limiting_queue(queue_);
  if (!contender.reserved.empty() && is_limited(bench, roster)) {
    for (const Queue* queue : bench.cluster.queue_tree().declared()) {
      if (common_depth(limiting, *queue) < limiting.depth) continue;
      in_held_room_.append_range(queue->guarded);
      in_held_room_.append_range(queue->unguarded);
    }
  }
  std::erase_if(in_held_room_, [&](const Pod* pod) { return pod->leaving() || !has_overstayed(*pod); });
  for (const Pod* pod : in_held_room_) gangs_in_held_room_.insert(pod->gang);
}

bool VictimRules::may_preempt(const Queue& queue) const {
  if (&queue == &bench_.cluster.queue_tree().outsiders())
    return bench_.cluster.policy().eviction.scope == EvictionPolicy::Scope::kAll;
  return &queue == &queue_ ? !contender_.spares_own_queue : !queue.declared;
}

bool VictimRules::may_reclaim(const Queue& queue, bool guarded) const {
  return contender_.entitlement.any(queue_) && &queue != &bench_.cluster.queue_tree().outsiders() &&
         allowance_.may_give(queue, contender_.entitlement.against(queue_, queue), guarded);
}

std::vector<Pod*> VictimRules::forfeits() const {
  std::vector<Pod*> pods = in_held_room_;
  for (GangId id : bench_.lapsed) {
    const Gang* gang = bench_.cluster.find_gang(id);
    if (gang == nullptr) continue;
    std::ranges::copy_if(gang->members, std::back_inserter(pods),
                         [](const Pod* pod) { return pod->node != nullptr && !pod->leaving(); });
  }
  return pods;
}

// A lapsed gang may be evicted by anyone while a member still waits, unless room is cleared for that member.
bool VictimRules::is_lapsed(const Gang* gang) {
  if (gang == nullptr || !gang->lapsed) return false;
  const auto [known, added] = lapsed_.try_emplace(gang);
  if (added) {
    known->second =
        std::ranges::any_of(gang->members, &Pod::waiting) &&
        std::ranges::none_of(gang->members, [](const Pod* pod) { return pod->nominated && !pod->reserved; });
  }
  return known->second;
}

bool VictimRules::has_overstayed(const Pod& pod) {
  const std::optional<absl::Duration> runtime = pod.gang != nullptr ? runtime_of(pod) : std::nullopt;
  if (!runtime || pod.bound_node.empty()) return false;
  if (pod.bound_at + *runtime > bench_.now) roster_.wake_at(pod.bound_at + *runtime);
  return pod.bound_at + *runtime <= bench_.now;
}

Ground VictimRules::ground_for(const Pod& pod) {
  if (pod.gang == roster_.gang) return Ground::kNone;
  if (pod.gang == nullptr && bench_.cluster.policy().eviction.scope != EvictionPolicy::Scope::kAll)
    return Ground::kNone;
  if (pod.priority < contender_.priority && (pod.queue == nullptr || may_preempt(*pod.queue)))
    return Ground::kPriority;
  if (pod.gang == nullptr) return Ground::kNone;
  if (is_lapsed(pod.gang)) return Ground::kLapsed;
  if (gangs_in_held_room_.contains(pod.gang) && has_overstayed(pod)) return Ground::kOverstay;
  if (is_beyond_reclaim(pod)) return Ground::kNone;
  if (spent_.contains(pod.queue) && !granted_.contains(&pod)) return Ground::kNone;
  return contender_.entitlement.against(queue_, *pod.queue);
}

bool VictimRules::may_go(const Pod& pod) {
  const Ground ground = protected_.contains(&pod) ? Ground::kNone : ground_for(pod);
  if (ground == Ground::kNone) return false;
  if (pod.nominated && !pod.reserved && roster_.gang->displaces_from > bench_.now) {
    roster_.wake_at(roster_.gang->displaces_from);
    return false;
  }
  // Room that is only held costs nobody their work. But it is not taken from a pod that could keep it.
  return pod.nominated ? pod.preemptible || !pod.reserved : !is_shielded(pod, ground);
}

bool VictimRules::is_shielded(const Pod& pod, Ground ground) {
  if (pod.mirror || !pod.preemptible) return true;
  if (pod.planned()) {
    roster_.read.add(bench_.cluster.bound_pods_changed());
    return true;
  }
  absl::Time until = pod.spared_until;
  if (pod.queue != nullptr && pod.queue->min_runtime > absl::ZeroDuration() && ground != Ground::kLapsed)
    until = std::max(until, pod.bound_at + *pod.queue->min_runtime);
  if (until > bench_.now) {
    roster_.wake_at(until);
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

// Or else one small member would let a tenant's gang keep any amount of another team's quota.
const Queue* VictimRules::part_of(const Pod& pod) const {
  const bool owes_quota = !pod.nominated && pod.gang != nullptr && pod.queue->is_restricted() &&
                          contender_.entitlement.against(queue_, *pod.queue) == Ground::kQuota;
  return owes_quota ? pod.queue : nullptr;
}

const VictimGroup* VictimRules::group_of(Pod& pod) {
  if (!may_go(pod)) return nullptr;
  VictimGroup& group = groups_.emplace_back(VictimGroup{.may_go_whole = true});
  if (pod.gang == nullptr || pod.gang->name.empty()) {
    group.seats.push_back(Seat::of(pod));
  } else {
    fill(group, pod);
  }
  return &group;
}

// Leaves `surplus` at the number of seats, from the first, that may go one by one.
void VictimRules::fill(VictimGroup& group, Pod& first) {
  const Queue* const part = part_of(first);
  const absl::Duration min_runtime = first.queue->min_runtime.value_or(absl::ZeroDuration());
  absl::Time late_from = absl::InfiniteFuture();
  for (const Pod* pod : first.gang->members) {
    if (min_runtime > absl::ZeroDuration() && !pod->bound_node.empty())
      late_from = std::min(late_from, pod->bound_at + min_runtime);
  }
  auto stands_apart = [&](const Pod& pod) {
    const bool latecomer = pod.bound_at > late_from && pod.bound_at + min_runtime > bench_.now;
    // A gang that is just being bound is waited for, so that it can go whole.
    const bool straggler = pod.planned() && (pod.gang->lapsed || !pod.gang->short_since);
    return latecomer || straggler || !pod.preemptible || is_beyond_reclaim(pod);
  };
  std::vector<Pod*> pods;
  bool is_spread = false;
  for (Pod* pod : first.gang->members) {
    if (pod->node == nullptr || pod->leaving() || pod->nominated != first.nominated) continue;
    if (part_of(*pod) != part) {
      is_spread = true;
    } else if (may_go(*pod)) {
      pods.push_back(pod);
    } else if (part == nullptr || !stands_apart(*pod)) {
      group.may_go_whole = false;
    }
  }
  if (!first.nominated) {
    const Census census = take_census(*first.gang);
    // Parts cannot each give up what the whole has to spare.
    if (census.minimum > 0 && !is_spread) group.surplus = std::max(0, census.surplus());
    for (const auto& [role, count] : census.roles) group.role_surplus[role] = std::max(0, count.surplus());
    // A member that ends, or a new one that is bound, can free the others.
    if (!group.may_go_whole) roster_.read.add(bench_.cluster.bound_pods_changed());
  }
  group.may_go_whole = group.may_go_whole && over_budget(pods).empty();

  std::ranges::sort(pods, EvictionOrder());
  if (group.surplus > 0) {
    const Ranking& ranking = bench_.chooser.ranking(roster_.ready.front());
    std::ranges::stable_partition(pods, [&](const Pod* pod) { return ranking.could_fit(pod->node->id); });
  }
  std::map<Name, int> left = group.role_surplus;
  std::vector<Pod*> rest;
  for (Pod* pod : pods) {
    const auto role = left.find(pod->role);
    if (std::ssize(group.seats) < group.surplus && (role == left.end() || role->second-- > 0)) {
      group.seats.push_back(Seat::of(*pod));
    } else {
      rest.push_back(pod);
    }
  }
  group.surplus = static_cast<int>(group.seats.size());
  // The rest go as one, at the priority of the dearest.
  std::ranges::sort(rest, EvictionOrder());
  for (Pod* pod : rest) group.seats.push_back(Seat::of(*pod));
}

bool VictimRules::is_allowed(const Allowance& allowance, std::span<Pod* const> pods) {
  for (Pod* const& pod : pods) {
    const Ground ground = ground_for(*pod);
    if (!is_reclaim(ground)) continue;
    // Members that ended up in different queues answer each for itself.
    const bool alike =
        std::ranges::all_of(pods, [&](const Pod* other) { return other->queue == pod->queue; });
    if (!allowance.allows(alike ? pods : std::span(&pod, 1), ground)) return false;
    if (alike) break;
  }
  return true;
}

bool VictimRules::accept(std::span<const Seat> unit) {
  if (!contender_.entitlement.any(queue_)) return true;
  const std::vector<Pod*> pods = pods_in(unit);
  if (!is_allowed(allowance_, pods)) return false;
  allowance_.take(pods);
  return true;
}

bool VictimRules::could_go_alone(const VictimUnit& unit) {
  const Allowance untouched(bench_.entitlements, queue_, contender_.ask, contender_.entitlement);
  return is_allowed(untouched, pods_in(unit.group->surplus > 0 ? unit.seats.first(1) : unit.seats));
}

// The search may have put back units that were accepted, and kept some that were not.
bool VictimRules::within_allowance(const std::vector<Vacancy::Loss>& losses) {
  if (!contender_.entitlement.any(queue_)) return true;
  std::vector<std::span<const Seat>> units;
  units.reserve(losses.size());
  // What one gang loses is judged together, or elastic members would protect it better than a minimum does.
  for (const auto& [group, seats] : losses) units.emplace_back(seats);
  auto accepted = [&](std::span<const Seat> unit) { return accept(unit); };
  reset_allowance();
  if (std::ranges::all_of(units, accepted)) return true;

  // Only the last unit of a queue may take it below its quota, so the largest does best there.
  std::ranges::stable_sort(units, {}, [&](std::span<const Seat> unit) {
    Load size;
    for (const Seat& seat : unit) size.add(seat.pod->load());
    return std::pair(gpus_in(size), dominant_share(size, bench_.cluster.nodes().capacity()));
  });
  reset_allowance();
  std::vector<const Pod*> granted;
  std::vector<const Pod*> refused;
  for (const std::span<const Seat> unit : units)
    (accept(unit) ? granted : refused).append_range(pods_in(unit));
  protected_.insert(refused.begin(), refused.end());
  if (!refused.empty() && overdrafts_ == 0) {
    first_refused_ = refused;
    std::ranges::copy_if(granted, std::back_inserter(granted_instead_), [&](const Pod* pod) {
      return std::ranges::contains(refused, pod->queue, &Pod::queue);
    });
  }
  // After a few tries the queue's other pods are left alone, or the search could go on for each node.
  if (!refused.empty() && ++overdrafts_ > kMaxOverdrafts) {
    for (const Pod* pod : refused) spent_.insert(pod->queue);
    granted_.insert(granted.begin(), granted.end());
  }
  return refused.empty();
}

bool VictimRules::vet(const std::vector<Vacancy::Loss>& losses) {
  std::vector<Pod*> at_fault;
  std::vector<Pod*> lost;
  for (const auto& [group, seats] : losses) {
    if (!group->may_lose(seats)) at_fault.push_back(seats.back().pod);
    lost.append_range(pods_in(seats));
  }
  at_fault.append_range(over_budget(lost));
  protected_.insert(at_fault.begin(), at_fault.end());
  return at_fault.empty() && within_allowance(losses);
}

bool VictimRules::reconsider() {
  if (first_refused_.empty()) return false;
  for (const Pod* pod : std::exchange(first_refused_, {})) protected_.erase(pod);
  protected_.insert(granted_instead_.begin(), granted_instead_.end());
  spent_.clear();
  return true;
}

bool VictimRules::protect_companions() {
  std::vector<PodMatcher> wanted;
  for (const Member& member : roster_.ready) {
    for (const PodTerm& term : member.pod->relations.terms) {
      if (term.required() && !term.anti && !std::ranges::contains(wanted, term.pods))
        wanted.push_back(term.pods);
    }
  }
  const size_t before = protected_.size();
  for (const VictimGroup& group : groups_) {
    for (const Seat& seat : group.seats) {
      auto matches = [&](const PodMatcher& matcher) {
        return bench_.cluster.counts().matches(matcher, *seat.pod);
      };
      if (std::ranges::any_of(wanted, matches)) protected_.insert(seat.pod);
    }
  }
  return protected_.size() > before;
}

std::string VictimRules::explain(const Pod& victim) {
  const std::string text =
      absl::StrCat("Preempted on node ", victim.node->name, " for ", roster_.title(), ": ");
  switch (ground_for(victim)) {
    case Ground::kLapsed:
      return absl::StrCat(text, "gang ", victim.gang->name,
                          " has been below its minimum for longer than gangGracePeriod.");
    case Ground::kOverstay:
      return absl::StrCat(text, "this pod has run past its max-runtime of ",
                          absl::FormatDuration(*runtime_of(victim)), ", in room that is reserved.");
    case Ground::kQuota:
      return absl::StrCat(text, "queue \"", queue_.name, "\" reclaims its quota from queue \"",
                          victim.queue->name, "\", which borrowed it.");
    case Ground::kShare:
      return absl::StrCat(text, "queue \"", queue_.name, "\" is below its fair share, and queue \"",
                          victim.queue->name, "\" is above its own.");
    default:
      return absl::StrCat(text, "its priority of ", contender_.priority, " is above this pod's ",
                          victim.priority, ".");
  }
}

}  // namespace muster
