#include "scheduler/cycle/reservations.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include "scheduler/cycle/victims.h"

namespace muster {
namespace {

constexpr absl::Duration kLapsesAfter = absl::Hours(24);
// Between surveys a holder looks only at its own nodes, and at room that is free already.
constexpr absl::Duration kSurveyPeriod = absl::Minutes(10);
// Keeps gangs that could each evict the next from taking a hold round and round.
constexpr absl::Duration kDisplacesAgainAfter = absl::Seconds(10);

std::vector<Seat> reserved_seats(const Cluster& cluster, GangId id) {
  std::vector<Seat> seats;
  const Gang* gang = cluster.find_gang(id);
  if (gang == nullptr) return seats;
  for (Pod* pod : gang->members) {
    if (pod->reserved) seats.push_back(Seat::of(*pod));
  }
  return seats;
}

Pod* first_reserved(const Cluster& cluster, GangId id) {
  const Gang* gang = cluster.find_gang(id);
  if (gang == nullptr) return nullptr;
  const auto found = std::ranges::find_if(gang->members, &Pod::reserved);
  return found != gang->members.end() ? *found : nullptr;
}

// What the gang has, or has cleared.
Load load_of(const Gang* gang) {
  Load load;
  for (const Pod* pod : gang != nullptr ? gang->members : std::span<Pod* const>()) {
    if (pod->node != nullptr && !pod->reserved) load.add(pod->load());
  }
  return load;
}

// Half of the seats count, since an elastic gang may start with smaller members than it held room for.
Load raised_goal(Load goal, const Gang* gang, std::span<const Seat> seats) {
  const Load has = load_of(gang);
  Load held;
  for (const Seat& seat : seats) held.add(seat.pod->load());
  for (const auto& [resource, amount] : held)
    goal.set(resource, std::max(goal[resource], has[resource] + Exact::billionths(amount.billionths() / 2)));
  return goal;
}

std::optional<Forecast> forecast_at(const Workbench& bench, Transaction& transaction, Roster& roster,
                                    std::span<const Seat> seats) {
  for (const Seat& seat : seats) roster.pins[seat.pod] = seat.node;
  std::optional<Forecast> forecast = forecast_start(bench, transaction, roster, seats);
  roster.pins.clear();
  return forecast;
}

}  // namespace

// The pause quadruples, so that in a ring some gang soon keeps its hold long enough to start.
void Reservations::note_loss(Gang& gang, absl::Time now) {
  constexpr int kMostDoublings = 13;
  gang.displaces_from = now + kDisplacesAgainAfter;
  if (take_census(gang).missing() == 0) {
    losses_.erase(gang.id);  // It has started.
    return;
  }
  Losses& losses = losses_[gang.id];
  losses.retakes_from = now + kDisplacesAgainAfter * (1 << std::min(2 * losses.count++, kMostDoublings));
}

void Reservations::end_hold(Cluster& cluster, const Hold& hold, absl::Time now) {
  Gang* gang = cluster.find_gang(hold.gang);
  if (gang != nullptr) note_loss(*gang, now);
  const Load has = load_of(gang);
  auto is_missed = [&](const auto& goal) { return has[goal.first] < goal.second; };
  if (!hold.tenant.empty() && std::ranges::any_of(hold.goal, is_missed))
    idle_holds_.charge(hold.tenant, now - hold.began, now);
}

bool Reservations::tidy(Cluster& cluster, absl::Time now) {
  const size_t before = holds_.size();
  std::erase_if(holds_, [&](const Hold& hold) {
    if (first_reserved(cluster, hold.gang) != nullptr) return false;
    end_hold(cluster, hold, now);
    return true;
  });
  while (std::ssize(holds_) > cluster.policy().sharing.max_reservations) {
    for (const Seat& seat : reserved_seats(cluster, holds_.back().gang)) cluster.release(*seat.pod);
    end_hold(cluster, holds_.back(), now);
    holds_.pop_back();
  }
  if (holds_.size() < before) {
    cluster.announce(place_freed_);
    std::erase_if(losses_, [&](const auto& entry) { return cluster.find_gang(entry.first) == nullptr; });
  }
  if (std::exchange(forecast_is_new_, false)) cluster.announce(forecast_changed_);
  return holds_.size() < before;
}

std::vector<Seat> Reservations::behind(const Cluster& cluster, const Gang& gang,
                                       std::span<const Seat> held) const {
  std::vector<Seat> seats;
  if (holds_.empty()) return seats;
  const bool nominated = !held.empty() && !held.front().reserved;
  bool passes = cluster.half_bound(take_census(gang));
  for (const Hold& hold : holds_) {
    if (hold.gang == gang.id) {
      passes = true;
      continue;
    }
    const Pod* holder = first_reserved(cluster, hold.gang);
    auto shares_room = [&] {
      const Queue& limiting = limiting_queue(*holder->queue);
      const Pod& nominee = *held.front().pod;
      const bool either_needs_quota = !holder->preemptible || !nominee.preemptible;
      return (limiting.has_limit() && &limiting == &limiting_queue(*nominee.queue)) ||
             (either_needs_quota && common_depth(*holder->queue, *nominee.queue) > 0) ||
             std::ranges::any_of(held, [&](const Seat& seat) {
               return std::ranges::contains(seat.node->pods, holder->gang, &Pod::gang);
             });
    };
    if (holder != nullptr && (passes || (nominated && shares_room())))
      seats.append_range(reserved_seats(cluster, hold.gang));
  }
  return seats;
}

std::vector<Seat> Reservations::open_to_backfill(const Workbench& bench, Roster& roster,
                                                 std::span<const Member> members) const {
  std::vector<Seat> seats;
  if (!bench.cluster.policy().sharing.reserve_after) return seats;
  absl::Time ends = bench.now;
  for (const auto& [pod, shard] : members) {
    const std::optional<absl::Duration> runtime = runtime_of(*pod);
    if (!runtime || is_protected(bench.cluster, *pod)) return seats;
    ends = std::max(ends, bench.now + *runtime + pod->grace_period);
  }
  roster.read.add(forecast_changed_);
  auto in_time = [&](const Hold& hold) { return ends <= hold.forecast.last_end; };
  if (std::ranges::none_of(holds_, in_time)) return seats;

  // Lifting a large holder costs too much to do for nothing.
  bool could_help = limiting_queue(*members.front().pod->queue).has_limit();
  for (const Member& member : members) {
    bench.chooser.watch_for_held_room(member, roster.read);
    could_help = could_help || bench.chooser.any_node_held(member) || bench.chooser.reads_other_nodes(member);
  }
  for (const Hold& hold : holds_) {
    if (could_help && in_time(hold)) seats.append_range(reserved_seats(bench.cluster, hold.gang));
  }
  return seats;
}

const Node* Reservations::room_to_spare(const Workbench& bench, Roster& roster, const Member& member) const {
  Pod* const& pod = member.pod;
  if (holds_.empty() || !runtime_of(*pod) || is_protected(bench.cluster, *pod) ||
      bench.chooser.reads_other_nodes(member) || admit(bench, {&pod, 1}, roster.read)) {
    return nullptr;
  }
  bench.chooser.watch_for_held_room(member, roster.read);
  const Profile& profile = bench.profiles.of(pod->scheduler, member.shard);
  for (const auto& [name, id] : bench.chooser.held_nodes(member)) {
    const Node& node = bench.cluster.nodes()[id];
    auto fits = [&](auto gone) { return fits_without(profile, member.shard, *pod->shape, node, gone); };
    auto leaves_room = [&](const Hold& hold) {
      auto is_holder = [&](const Pod* other) { return other->reserved && other->gang->id == hold.gang; };
      return std::ranges::none_of(node.pods, is_holder) ||
             (hold.forecast.open_ended == 0 &&
              fits([&](const Pod& other) { return hold.forecast.awaited.contains(other.ref.uid); }));
    };
    if (fits([](const Pod& other) { return other.reserved; }) && std::ranges::all_of(holds_, leaves_room))
      return &node;
  }
  return nullptr;
}

std::vector<Seat> Reservations::renew(const Workbench& bench, Transaction& transaction, Roster& roster,
                                      std::span<const Seat> held, std::vector<Seat>& passed,
                                      DeadEnds& dead_ends) {
  const std::optional<absl::Duration> after = bench.cluster.policy().sharing.reserve_after;
  if (!after) return {};
  const auto hold = std::ranges::find(holds_, roster.gang->id, &Hold::gang);
  if (hold != holds_.end()) return continue_hold(bench, transaction, roster, held, *hold);
  const Pod& first = *roster.ready.front().pod;
  const absl::Time due =
      std::max({first.created + *after, roster.gang->reserves_from, idle_holds_.holds_from(first.ref.ns)});
  if (due > bench.now) {
    roster.wake_at(due);
    return {};
  }
  roster.read.add(place_freed_);
  return begin_hold(bench, transaction, roster, passed, dead_ends);
}

// Before the first holder that it could have evicted.
size_t Reservations::rank_for(const Workbench& bench, Roster& roster) const {
  if (holds_.empty()) return 0;
  const bool urgent = roster.half_bound && !roster.gang->lapsed;
  absl::Time from = roster.gang->displaces_from;
  if (const auto lost = losses_.find(roster.gang->id); !urgent && lost != losses_.end())
    from = std::max(from, lost->second.retakes_from);
  if (from > bench.now) {
    roster.wake_at(from);
    return holds_.size();
  }
  if (urgent) return 0;
  const std::optional<Contender> contender = contender_for(bench, roster);
  if (!contender) return holds_.size();
  VictimRules rules(bench, roster, *contender);
  return std::ranges::find_if(
             holds_,
             [&](const Hold& hold) {
               Pod* holder = first_reserved(bench.cluster, hold.gang);
               const VictimGroup* group = holder != nullptr ? rules.group_of(*holder) : nullptr;
               return group != nullptr && group->may_go_whole && rules.could_go_alone({group, group->seats});
             }) -
         holds_.begin();
}

std::vector<Seat> Reservations::begin_hold(const Workbench& bench, Transaction& transaction, Roster& roster,
                                           std::vector<Seat>& passed, DeadEnds& dead_ends) {
  const size_t rank = rank_for(bench, roster);
  if (std::cmp_greater_equal(rank, bench.cluster.policy().sharing.max_reservations) ||
      dead_ends.recall(bench, roster)) {
    return {};
  }
  const Transaction::Mark before = transaction.mark();
  std::vector<Seat> later;
  for (const Hold& hold : std::span(holds_).subspan(rank))
    later.append_range(reserved_seats(bench.cluster, hold.gang));
  for (const Seat& seat : later) transaction.lift(*seat.pod);
  std::optional<Forecast> forecast =
      might_fit_empty(bench, roster) ? forecast_start(bench, transaction, roster, {}) : std::nullopt;
  if (!forecast) {
    transaction.roll_back(before);
    dead_ends.remember(bench, roster);
    return {};
  }
  passed.append_range(later);
  std::vector<Seat> seats = std::exchange(forecast->seats, {});
  const Pod& first = *roster.ready.front().pod;
  holds_.insert(holds_.begin() + rank, {.gang = roster.gang->id,
                                        .forecast = *forecast,
                                        .fewest_awaited = forecast->awaited.size(),
                                        .gained = bench.now,
                                        .surveyed = bench.now,
                                        .began = bench.now,
                                        .tenant = first.queue->is_restricted() ? first.ref.ns : Name(),
                                        .goal = raised_goal({}, roster.gang, seats)});
  forecast_is_new_ = true;
  roster.wake_at(bench.now + kSurveyPeriod);
  return seats;
}

std::vector<Seat> Reservations::continue_hold(const Workbench& bench, Transaction& transaction,
                                              Roster& roster, std::span<const Seat> held, Hold& hold) {
  std::optional<Forecast> best = forecast_at(bench, transaction, roster, held);
  const bool survey = !best || hold.surveyed + kSurveyPeriod <= bench.now ||
                      best->open_ended > hold.forecast.open_ended ||
                      best->last_end > hold.forecast.last_end + absl::Minutes(1);
  if (survey) hold.surveyed = bench.now;
  // It moves only to start sooner, so it cannot wander. The search is greedy, so a new place is judged as the
  // old one was, and as it will be in the next turn.
  std::optional<Forecast> other =
      forecast_start(bench, transaction, roster, survey ? std::span<const Seat>() : held);
  if (other && best && other->sooner_than(*best))
    other = forecast_at(bench, transaction, roster, other->seats);
  if (other && (!best || other->sooner_than(*best)) && (survey || other->sooner_than(hold.forecast)))
    best = std::move(other);
  roster.read.add(place_freed_);
  if (!best) return {};

  if (best->awaited.size() < hold.fewest_awaited) hold.gained = bench.now;
  hold.fewest_awaited = std::min(hold.fewest_awaited, best->awaited.size());
  if (hold.gained + kLapsesAfter <= bench.now) {
    bench.cluster.find_gang(hold.gang)->reserves_from = bench.now + kLapsesAfter;
    roster.wake_at(bench.now + kLapsesAfter);
    return {};
  }
  roster.wake_at(std::min(hold.gained + kLapsesAfter, hold.surveyed + kSurveyPeriod));
  forecast_is_new_ = forecast_is_new_ || best->last_end > hold.forecast.last_end;
  std::vector<Seat> seats = std::exchange(best->seats, {});
  hold.forecast = *std::move(best);
  hold.goal = raised_goal(hold.goal, roster.gang, seats);
  return seats;
}

std::string Reservations::describe(const Gang& gang, absl::Time now) const {
  const auto hold = std::ranges::find(holds_, gang.id, &Hold::gang);
  if (hold == holds_.end()) return "";
  const Forecast& forecast = hold->forecast;
  if (forecast.open_ended > 0 || forecast.last_end <= now)
    return absl::StrCat(kHoldsRoom, " as it comes free.");
  return absl::StrCat(kHoldsRoom, ", and it is expected to start by ", at_minute(forecast.last_end), ".");
}

}  // namespace muster
