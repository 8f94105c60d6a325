#include "scheduler/cycle/vacancy.h"

#include <algorithm>
#include <ranges>

#include <absl/container/flat_hash_set.h>

#include "scheduler/cycle/gang_search.h"
#include "scheduler/cycle/room_tally.h"

namespace muster {
namespace {

// One attempt with a fixed list of units. It leaves the victims lifted and the members placed.
class Round {
 public:
  struct Care {
    bool limited;    // Victims that are put back can take the queue past a limit.
    bool entangled;  // They can displace members from other nodes.
  };

  Round(const Workbench& bench, Transaction& transaction, Roster& roster, std::vector<VictimUnit> units,
        Care care)
      : bench_(bench), transaction_(transaction), roster_(roster), units_(std::move(units)), care_(care) {}

  // With `all_needed`, no shorter run of units could do.
  std::optional<Vacancy> run(bool all_needed) {
    lift_units(units_.size());
    if (!all_needed && !lift_fewest_units()) return std::nullopt;
    if (!place_all()) return std::nullopt;
    std::ranges::copy_if(roster_.ready, std::back_inserter(members_),
                         [](const Member& m) { return m.pod->planned(); });
    for (const Member& member : members_) members_on_[member.pod->node].push_back(member);

    std::vector<const VictimGroup*> groups;  // The dearest first.
    absl::flat_hash_set<const VictimGroup*> seen;
    for (const VictimUnit& unit : units_ | std::views::take(before_unit_.size()) | std::views::reverse) {
      if (seen.insert(unit.group).second) groups.push_back(unit.group);
    }
    spare_bystanders(groups);
    for (const VictimGroup* group : groups) spare(*group);

    Vacancy vacancy;
    for (const Member& member : members_) vacancy.seats.push_back(Seat::of(*member.pod));
    for (const VictimGroup* group : groups | std::views::reverse) {
      if (std::vector<Seat> seats = lifted(*group); !seats.empty())
        vacancy.losses.push_back({group, std::move(seats)});
    }
    return vacancy;
  }

 private:
  static std::vector<Seat> lifted(const VictimGroup& group) {
    return group.seats | std::views::filter([](const Seat& seat) { return seat.pod->node == nullptr; }) |
           std::ranges::to<std::vector>();
  }

  bool place_all() { return try_members(bench_, transaction_, roster_, roster_.ready, roster_.missing); }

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
      const VictimUnit& unit = units_[before_unit_.size()];
      before_unit_.push_back(transaction_.mark());
      for (const Seat& seat : unit.seats) transaction_.lift(*seat.pod);
    }
  }

  // Leaves lifted the shortest run of units, from the first, with which the gang fits.
  bool lift_fewest_units() {
    if (!would_fit()) return false;
    size_t lowest = 0;  // Fewer do not suffice.
    size_t enough = units_.size();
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
    return true;
  }

  bool place_again(std::span<const Member> members) {
    for (const Member& member : members) transaction_.lift(*member.pod);
    return members.empty() ||
           try_members(bench_, transaction_, roster_, members, static_cast<int>(members.size()));
  }

  // Puts the pods back if the members can all stay or move elsewhere.
  bool try_to_spare(std::span<const Seat> seats) {
    const Transaction::Mark before = transaction_.mark();
    std::vector<Member> moved;
    absl::flat_hash_set<const Node*> nodes;
    for (const Seat& seat : seats) {
      transaction_.seat(seat);
      const auto there = members_on_.find(seat.node);
      if (there != members_on_.end() && nodes.insert(seat.node).second) moved.append_range(there->second);
    }
    const bool spared = place_again(moved) && (!care_.entangled || place_again(members_)) &&
                        (!care_.limited || !admit(bench_, pods_of(members_), roster_.read));
    if (!spared) transaction_.roll_back(before);
    if (spared && (care_.entangled || !moved.empty()))
      locate_members(care_.entangled ? members_ : moved, nodes);
    return spared;
  }

  // `members` were on `left`, or are all of them.
  void locate_members(const std::vector<Member>& members, const absl::flat_hash_set<const Node*>& left) {
    if (members.size() == members_.size()) members_on_.clear();
    for (const Node* node : left) members_on_.erase(node);
    for (const Member& member : members) members_on_[member.pod->node].push_back(member);
  }

  // Many groups were lifted only for coming early in the order, and one check clears them all.
  void spare_bystanders(const std::vector<const VictimGroup*>& groups) {
    std::vector<Seat> bystanders;
    for (const VictimGroup* group : groups) {
      auto in_the_way = [&](const Seat& seat) {
        return seat.pod->node == nullptr && members_on_.contains(seat.node);
      };
      if (std::ranges::none_of(group->seats, in_the_way)) bystanders.append_range(lifted(*group));
    }
    if (!bystanders.empty()) try_to_spare(bystanders);
  }

  void spare(const VictimGroup& group) {
    const std::vector<Seat> seats = lifted(group);
    if (seats.empty() || try_to_spare(seats) || group.surplus == 0 || seats.size() == 1) return;
    const Transaction::Mark before = transaction_.mark();
    for (const Seat& seat : seats | std::views::reverse) try_to_spare({&seat, 1});
    if (!group.may_go_whole || group.may_lose(lifted(group))) return;
    transaction_.roll_back(before);
    locate_members(members_, {});
  }

  const Workbench& bench_;
  Transaction& transaction_;
  Roster& roster_;
  const std::vector<VictimUnit> units_;
  const Care care_;
  std::vector<Transaction::Mark> before_unit_;  // One for each unit that is lifted.
  std::vector<Member> members_;
  absl::flat_hash_map<const Node*, std::vector<Member>> members_on_;
};

// Those of groups that are on a node with room for a member, or that count toward `limiting`.
std::vector<VictimUnit> useful_units(const std::vector<VictimUnit>& units, const RoomTally& tally,
                                     bool scarce, const Queue* limiting) {
  absl::flat_hash_set<const VictimGroup*> useful;
  for (const VictimUnit& unit : units) {
    auto helps = [&](const Seat& seat) {
      return tally.has_room(*seat.node, scarce) ||
             (limiting != nullptr && seat.pod->queue != nullptr &&
              common_depth(*limiting, *seat.pod->queue) == limiting->depth);
    };
    if (std::ranges::any_of(unit.seats, helps)) useful.insert(unit.group);
  }
  return units | std::views::filter([&](const VictimUnit& unit) { return useful.contains(unit.group); }) |
         std::ranges::to<std::vector>();
}

// Whether these are in the way shows only once the members have nodes.
bool has_pool_terms(const Queue& queue) {
  for (const Queue* level = &queue; level != nullptr; level = level->above) {
    if (!level->pools.empty()) return true;
  }
  return false;
}

// One pod for one pod, the commonest case. A copy of the node answers it, with nothing to undo.
std::optional<Vacancy> swap_for(const Workbench& bench, const Member& member, const VictimUnit& unit) {
  const Seat& victim = unit.seats.front();
  const Profile& profile = bench.profiles.of(member.pod->scheduler, member.shard);
  const Node cleared =
      without(*victim.node, [&](const Pod& pod) { return pod.departing() || &pod == victim.pod; });
  if (!judge(profile, member.shard, *member.pod->shape, cleared).verdict.ok()) return std::nullopt;
  return Vacancy{{{member.pod, victim.node, reserve(bench, member, cleared)}}, {{unit.group, {victim}}}};
}

}  // namespace

bool is_limited(const Workbench& bench, Roster& roster) {
  const Foresight foresight(bench.cluster, Horizon::kOnceLeft);
  return admit(bench, pods_of(roster.ready), roster.read).has_value();
}

const Queue& limiting_queue(const Queue& queue) {
  const Queue* limiting = &queue;
  for (const Queue* level = queue.above; level != nullptr; level = level->above) {
    if (level->has_limit()) limiting = level;
  }
  return *limiting;
}

std::optional<Vacancy> find_vacancy(const Workbench& bench, Transaction& transaction, Roster& roster,
                                    absl::FunctionRef<std::optional<VictimUnit>()> next_unit) {
  const Foresight foresight(bench.cluster, Horizon::kOnceLeft);
  RoomTally tally(bench, roster);
  const Queue& limiting = limiting_queue(*roster.ready.front().pod->queue);
  // Claims bring GPUs that are known only with a node, too.
  const bool limited = is_limited(bench, roster) || (tally.entangled() && limiting.has_limit()) ||
                       has_pool_terms(*roster.ready.front().pod->queue);
  std::vector<VictimUnit> units;
  size_t steps = 0;
  auto widen = [&] {
    if (!units.empty() || !tally.add_opening()) {
      const std::optional<VictimUnit> unit = next_unit();
      if (!unit) return false;
      for (const Seat& seat : unit->seats) tally.add(*seat.node, seat.pod);
      units.push_back(*unit);
    }
    ++steps;
    return true;
  };
  while (!tally.suffices()) {
    if (!widen()) return std::nullopt;
  }

  const bool is_simple = roster.ready.size() == 1 && !limited && !tally.entangled() && roster.pins.empty() &&
                         roster.topology == Topology();
  if (is_simple && units.size() == 1 && units.front().seats.size() == 1) {
    if (std::optional<Vacancy> vacancy = swap_for(bench, roster.ready.front(), units.front())) return vacancy;
  }

  // Where only resources are in the way, the first round succeeds.
  for (bool first = true;; first = false) {
    const Transaction::Mark before = transaction.mark();
    for (const Node* node : tally.draining()) {
      for (Pod* pod : std::vector(node->pods)) {
        if (pod->departing()) transaction.lift(*pod);
      }
    }
    Round round(bench, transaction, roster, useful_units(units, tally, first, limited ? &limiting : nullptr),
                {limited, tally.entangled()});
    std::optional<Vacancy> vacancy = round.run(first);
    transaction.roll_back(before);
    if (vacancy) return vacancy;

    const size_t tried = steps;
    for (bool more = true; more && steps <= 2 * tried;) more = widen();
    if (steps == tried && !first) return std::nullopt;
  }
}

}  // namespace muster
