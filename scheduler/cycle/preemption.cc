#include "scheduler/cycle/preemption.h"

#include <algorithm>
#include <ranges>

#include <absl/strings/str_cat.h>

#include "scheduler/cycle/gang_search.h"
#include "scheduler/cycle/victims.h"

namespace muster {
namespace {

// A set of victims can turn out to break a budget or a gang's minimum. The search then starts over
// without the pods at fault, this many times at most.
constexpr int kMaxRounds = 32;

// One round. It leaves the victims lifted and the members placed.
class Round {
 public:
  Round(const Workbench& bench, Transaction& transaction, Roster& roster, const Victims& victims)
      : bench_(bench), transaction_(transaction), roster_(roster), victims_(victims) {}

  bool run() {
    for (Pod* pod : victims_.leaving) transaction_.lift(*pod);
    const std::optional<size_t> needed = fewest_units();
    if (!needed || !place_all()) return false;
    std::ranges::copy_if(roster_.ready, std::back_inserter(members_),
                         [](const Member& m) { return m.pod->planned(); });

    // The dearest group first.
    std::vector<const VictimGroup*> groups;
    absl::flat_hash_set<size_t> seen;
    for (const VictimUnit& unit : victims_.units | std::views::take(*needed) | std::views::reverse) {
      if (seen.insert(unit.group).second) groups.push_back(&victims_.groups[unit.group]);
    }
    spare_bystanders(groups);
    for (const VictimGroup* group : groups) spare(*group);
    return true;
  }

  const std::vector<Member>& members() const { return members_; }

  static std::vector<Seat> lifted(const VictimGroup& group) {
    return group.seats | std::views::filter([](const Seat& seat) { return seat.pod->node == nullptr; }) |
           std::ranges::to<std::vector>();
  }

 private:
  bool place_all() { return try_members(bench_, transaction_, roster_.read, roster_.ready, roster_.missing); }

  bool would_fit() {
    const Transaction::Mark before = transaction_.mark();
    const bool fits = place_all();
    transaction_.roll_back(before);
    return fits;
  }

  void lift_units(size_t count) {
    if (count < before_unit_.size()) {
      transaction_.roll_back(before_unit_[count]);
      before_unit_.resize(count);
    }
    while (before_unit_.size() < count) {
      const VictimUnit& unit = victims_.units[before_unit_.size()];
      before_unit_.push_back(transaction_.mark());
      for (size_t i = unit.begin; i < unit.end; ++i)
        transaction_.lift(*victims_.groups[unit.group].seats[i].pod);
    }
  }

  // Lifts the shortest run of units, from the first, with which the gang fits.
  std::optional<size_t> fewest_units() {
    size_t lowest = 0;  // Fewer do not suffice.
    size_t enough = 0;
    for (; !would_fit(); lift_units(enough)) {
      if (enough == victims_.units.size()) return std::nullopt;
      lowest = enough + 1;
      enough = std::min(2 * enough + 1, victims_.units.size());
    }
    while (lowest < enough) {
      const size_t middle = lowest + (enough - lowest) / 2;
      lift_units(middle);
      if (would_fit()) {
        enough = middle;
      } else {
        lowest = middle + 1;
      }
    }
    lift_units(enough);
    return enough;
  }

  // Puts the pods back if the members can all stay or move elsewhere.
  bool try_to_spare(std::span<const Seat> seats) {
    const Transaction::Mark before = transaction_.mark();
    absl::flat_hash_set<const Node*> nodes;
    for (const Seat& seat : seats) {
      transaction_.seat(seat);
      nodes.insert(seat.node);
    }
    std::vector<Member> moved;
    std::vector<Pod*> pods;
    const bool entangled =
        std::ranges::any_of(members_, [&](const Member& m) { return bench_.chooser.reads_other_nodes(m); });
    for (const Member& member : members_) {
      pods.push_back(member.pod);
      if (!entangled && !nodes.contains(member.pod->node)) continue;
      moved.push_back(member);
      transaction_.lift(*member.pod);
    }
    const bool spared = (moved.empty() || try_members(bench_, transaction_, roster_.read, moved,
                                                      static_cast<int>(moved.size()))) &&
                        !admit(bench_, pods, roster_.read);
    if (!spared) transaction_.roll_back(before);
    return spared;
  }

  // Most groups were lifted only for coming early in the order, and one check clears them all.
  void spare_bystanders(const std::vector<const VictimGroup*>& groups) {
    absl::flat_hash_set<const Node*> taken;
    for (const Member& member : members_) taken.insert(member.pod->node);
    std::vector<Seat> bystanders;
    for (const VictimGroup* group : groups) {
      const std::vector<Seat> seats = lifted(*group);
      if (std::ranges::none_of(seats, [&](const Seat& seat) { return taken.contains(seat.node); }))
        bystanders.append_range(seats);
    }
    try_to_spare(bystanders);
  }

  void spare(const VictimGroup& group) {
    const std::vector<Seat> seats = lifted(group);
    if (seats.empty() || try_to_spare(seats) || group.surplus == 0 || seats.size() == 1) return;
    const Transaction::Mark before = transaction_.mark();
    size_t lost = 0;
    for (const Seat& seat : seats | std::views::reverse) lost += try_to_spare({&seat, 1}) ? 0 : 1;
    if (group.may_go_whole && !group.may_lose(lost)) transaction_.roll_back(before);
  }

  const Workbench& bench_;
  Transaction& transaction_;
  Roster& roster_;
  const Victims& victims_;
  std::vector<Transaction::Mark> before_unit_;  // One for each unit that is lifted.
  std::vector<Member> members_;
};

bool may_evict(const Cluster& cluster, const Member& member) {
  const EvictionPolicy& policy = cluster.policy().eviction;
  return member.pod->preempts && policy.scope != EvictionPolicy::Scope::kNone &&
         !std::ranges::contains(policy.never_for, member.pod->scheduler);
}

std::string explain(const Roster& roster, int32_t priority, const Seat& victim, bool outranked) {
  const PodRef& first = roster.ready.front().pod->ref;
  const std::string whom = roster.gang->name.empty()
                               ? absl::StrCat("pod ", first.ns, "/", first.name)
                               : absl::StrCat("gang ", first.ns, "/", roster.gang->name);
  const std::string why =
      outranked ? absl::StrCat("its priority of ", priority, " is above this pod's ", victim.pod->priority)
                : absl::StrCat("gang ", victim.pod->gang->name,
                               " has been below its minimum for longer than gangGracePeriod");
  return absl::StrCat("Preempted on node ", victim.node->name, " for ", whom, ": ", why, ".");
}

// Lifting a pod that a member must be near makes things worse. Returns whether there is any.
bool protect_companions(const Workbench& bench, const Roster& roster, const Victims& victims,
                        VictimRules& rules) {
  std::vector<PodMatcher> wanted;
  for (const Member& member : roster.ready) {
    for (const PodTerm& term : member.pod->relations.terms) {
      if (term.required() && !term.anti && !std::ranges::contains(wanted, term.pods))
        wanted.push_back(term.pods);
    }
  }
  bool any = false;
  for (const VictimGroup& group : victims.groups) {
    for (const Seat& seat : group.seats) {
      auto matches = [&](const PodMatcher& matcher) {
        return bench.cluster.counts().matches(matcher, *seat.pod);
      };
      if (std::ranges::none_of(wanted, matches)) continue;
      rules.protect(*seat.pod);
      any = true;
    }
  }
  return any;
}

std::optional<Clearance> search(const Workbench& bench, Transaction& transaction, Roster& roster,
                                int32_t priority) {
  VictimRules rules(bench, roster, priority);
  const auto pods = roster.ready | std::views::transform(&Member::pod) | std::ranges::to<std::vector>();
  const bool limited = admit(bench, pods, roster.read).has_value();
  const Transaction::Mark before = transaction.mark();
  for (int round = 0; round < kMaxRounds; ++round) {
    transaction.roll_back(before);
    const std::optional<Victims> victims = rules.collect(limited);
    if (!victims) break;
    Round attempt(bench, transaction, roster, *victims);
    if (!attempt.run()) {
      if (protect_companions(bench, roster, *victims, rules)) continue;
      break;
    }

    Clearance clearance;
    std::vector<Pod*> at_fault;
    std::vector<Pod*> evicted;
    for (const VictimUnit& unit : victims->units) {
      if (unit.begin > 0) continue;
      const VictimGroup& group = victims->groups[unit.group];
      const std::vector<Seat> lost = Round::lifted(group);
      if (!group.may_lose(lost.size())) at_fault.push_back(lost.back().pod);
      for (const Seat& seat : lost) {
        (seat.nominated ? clearance.displaced : evicted).push_back(seat.pod);
        if (!seat.nominated)
          clearance.victims.emplace_back(seat.pod,
                                         explain(roster, priority, seat, rules.outranks(*seat.pod)));
      }
    }
    at_fault.append_range(rules.over_budget(evicted));
    for (const Pod* pod : at_fault) rules.protect(*pod);
    if (!at_fault.empty()) continue;
    for (const Member& member : attempt.members()) clearance.seats.push_back(Seat::of(*member.pod));
    transaction.roll_back(before);
    return clearance;
  }
  transaction.roll_back(before);
  return std::nullopt;
}

}  // namespace

bool still_clearing(const Workbench& bench, Transaction& transaction, Roster& roster,
                    std::span<const Seat> held) {
  auto told = [](const Member& member) { return member.pod->reported != nullptr; };
  if (roster.blocked || !roster.held.empty() || std::ssize(held) != roster.missing || roster.ready.empty() ||
      !std::ranges::all_of(roster.ready, told)) {
    return false;
  }
  const Transaction::Mark before = transaction.mark();
  bool same = false;
  if (!try_members(bench, transaction, roster.read, roster.ready, roster.missing)) {
    for (const Seat& seat : held) {
      for (Pod* pod : std::vector(seat.node->pods)) {
        if (expected_to_leave(*pod, bench.now, roster)) transaction.lift(*pod);
      }
    }
    same = try_members(bench, transaction, roster.read, roster.ready, roster.missing) &&
           std::ranges::all_of(held, [](const Seat& seat) {
             return seat.pod->node == seat.node && seat.pod->reservation == seat.reservation;
           });
  }
  transaction.roll_back(before);
  return same;
}

std::optional<Clearance> find_clearance(const Workbench& bench, Transaction& transaction, Roster& roster,
                                        DeadEnds& dead_ends) {
  // Evicting inside its queue also makes room under that queue's limit.
  Roster contenders = roster.held.empty() ? roster : call_roll(bench, *roster.gang, QueueRules::kDeferred);
  if (contenders.blocked || contenders.ready.empty() ||
      !std::ranges::all_of(contenders.ready, [&](const Member& m) { return may_evict(bench.cluster, m); })) {
    return std::nullopt;
  }
  const absl::Time evicts_from = std::ranges::max(
      contenders.ready | std::views::transform([](const Member& m) { return m.pod->evicts_from; }));
  if (evicts_from > bench.now) {
    roster.wake_at(evicts_from);
    return std::nullopt;
  }
  // Nobody is evicted on behalf of a member that does not outrank them.
  const int32_t priority = std::ranges::min(
      contenders.ready | std::views::transform([](const Member& m) { return m.pod->priority; }));
  for (const Member& member : contenders.ready)
    bench.chooser.watch_for_victims(member, priority, roster.read);
  const bool nominated =
      std::ranges::any_of(contenders.ready, [](const Member& m) { return !last_nomination(*m.pod).empty(); });
  if (!bench.cluster.any_priority_below(priority) && !bench.any_gang_lapsed && !nominated)
    return std::nullopt;
  if (!bench.cluster.budgets().readable()) {
    roster.read.add(bench.cluster.budgets().changed());
    return std::nullopt;
  }

  const Member first = contenders.ready.front();
  const bool interchangeable =
      roster.gang->name.empty() && !nominated && !bench.chooser.reads_other_nodes(first);
  const DeadEnds::key_type kind(first.pod->shape.get(), first.pod->scheduler, first.shard, first.pod->queue,
                                priority, first.pod->preemptible);
  if (const auto known = dead_ends.find(kind); interchangeable && known != dead_ends.end()) {
    roster.watch_too(known->second);
    return std::nullopt;
  }
  std::optional<Clearance> clearance = search(bench, transaction, contenders, priority);
  if (interchangeable && !clearance) dead_ends[kind].watch_too(contenders);
  roster.watch_too(contenders);
  bench.observer.phase_ended(Observer::Phase::kPreemption, *contenders.ready.front().pod,
                             clearance.has_value());
  return clearance;
}

}  // namespace muster
