#include "scheduler/cycle/turn.h"

#include <algorithm>

#include "scheduler/cycle/gang_search.h"

namespace muster {
namespace {

// After a burst, a gang moves its hold or takes another's only once in each interval, so that no ring of
// claims can keep the engine busy.
constexpr absl::Duration kRingInterval = absl::Seconds(5);
constexpr int kQuickLosses = 4;
constexpr int kQuickMoves = 12;

void pace(absl::Time& next, absl::Time now, int burst) {
  next = std::max(next, now - burst * kRingInterval) + kRingInterval;
}

// A node that was deleted meanwhile may have been forgotten with its last pod.
void seat_again(Transaction& transaction, std::vector<Seat> seats) {
  for (Seat& seat : seats) {
    if (seat.node->exists) transaction.seat(std::move(seat));
  }
  transaction.commit();
}

void mark_started(Roster& roster) {
  roster.missing = 0;
  roster.missing_of_roles.clear();
  std::erase_if(roster.ready, [](const Member& member) { return !member.pod->waiting(); });
}

// Otherwise a pod that its extender keeps out would have one node after another cleared.
void pause_evictions_if_kept_out(const Workbench& bench, const Roster& roster, std::span<const Seat> held) {
  for (const Member& member : roster.ready) {
    Pod& pod = *member.pod;
    if (pod.advice == nullptr || pod.evicts_from > bench.now) continue;
    const auto seat = std::ranges::find(held, &pod, &Seat::pod);
    if (seat != held.end() && !seat->reserved && pod.advice->rejected.contains(seat->node->name) &&
        bench.chooser.ranking(member).fits(seat->node->id))
      pod.evicts_from = bench.now + absl::Minutes(1 << std::min(pod.refusals++, 6));
  }
}

}  // namespace

void report(const Cluster& cluster, Pod& pod, std::shared_ptr<const Wait> wait, Plan& plan, Topics& read) {
  plan.claim_releases.append_range(cluster.devices().releases_for(pod, read));
  if (pod.nominated && !pod.reserved) {
    wait = std::make_shared<Wait>(wait->reason, wait->message + " It starts once evicted pods have left.",
                                  pod.node->name);
  }
  if (pod.reported && *pod.reported == *wait && pod.revision.nominated_node == wait->nominated_node) return;
  Report& entry = plan.reports.emplace_back(pod.ref, pod.revision, *wait);
  // The last report may be written and not yet seen, so the condition that the pod shows proves nothing.
  if (pod.reported && pod.revision.condition == *wait) entry.revision.condition.reset();
  pod.reported = std::move(wait);
}

Roster Turns::open(const Gang& gang) {
  Attempt attempt{Transaction(bench_.cluster)};
  auto& [transaction, held, passed, roster, wait, objection] = attempt;
  for (Pod* pod : gang.members) {
    if (pod->nominated) held.push_back(Seat::of(*pod));
  }
  passed = reservations_.behind(bench_.cluster, gang, held);
  for (const std::vector<Seat>* seats : {&held, &passed}) {
    for (const Seat& seat : *seats) transaction.lift(*seat.pod);
  }
  roster = call_roll(bench_, gang);
  bench_.observer.phase_ended(Observer::Phase::kAdmission, *gang.members.front(),
                              !roster.blocked && !roster.ready.empty());

  if (!held.empty() && !held.front().reserved && still_clearing(bench_, transaction, roster, held)) {
    for (const Member& member : std::exchange(roster.ready, {}))
      bench_.chooser.watch_for_room(member, roster.read);
    return std::move(roster);
  }
  if (!consultations_.prepare(bench_, roster, plan_, wait)) return defer(attempt);
  pause_evictions_if_kept_out(bench_, roster, held);

  const bool elastic = roster.missing == 0;
  wait = start(transaction, roster);
  const bool changed = roster.missing > 0 ? contend(attempt) : !elastic || !held.empty();
  if (changed && roster.missing > 0)
    pace(bench_.cluster.find_gang(gang.id)->moves_from, bench_.now, kQuickMoves);
  if (changed) {
    for (const Seat& seat : passed) bench_.cluster.wake(seat.pod->gang);
    seat_again(transaction, std::move(passed));
  } else {
    transaction.roll_back();
  }
  if (roster.missing == 0 && !roster.ready.empty()) note_prospects(roster);
  if (std::exchange(prospects_changed_, false))
    bench_.cluster.announce(bench_.cluster.queue_tree().changed());
  disturbed_ = reservations_.tidy(bench_.cluster, bench_.now) || disturbed_;

  const std::string forecast = reservations_.describe(gang, bench_.now) + objection;
  for (auto& [pod, cause] : std::exchange(roster.held, {}))
    turn_down(*pod, std::make_shared<Wait>(cause.reason, cause.message + forecast), roster);
  if (wait) {
    const auto shared = std::make_shared<const Wait>(wait->reason, wait->message + forecast);
    const bool clearing = std::ranges::any_of(
        roster.ready, [](const Member& m) { return m.pod->nominated && !m.pod->reserved; });
    for (const Member& member : std::exchange(roster.ready, {})) {
      if (clearing) bench_.chooser.watch_for_room(member, roster.read);
      if (!clearing && !roster.blocked) bench_.chooser.watch_for_reasons(member, roster.read);
      turn_down(*member.pod, shared, roster);
    }
  }
  if (elastic) grow(roster);
  return std::move(roster);
}

Roster Turns::defer(Attempt& attempt) {
  auto& [transaction, held, passed, roster, error, objection] = attempt;
  transaction.roll_back();
  for (auto& [pod, cause] : std::exchange(roster.held, {}))
    turn_down(*pod, std::make_shared<Wait>(cause), roster);
  for (const Member& member : std::exchange(roster.ready, {})) {
    if (error) turn_down(*member.pod, std::make_shared<Wait>(*error), roster);
  }
  return std::move(roster);
}

std::optional<Wait> Turns::start(Transaction& transaction, Roster& roster) {
  if (roster.blocked || roster.ready.empty() || roster.missing == 0) return roster.blocked;
  std::optional<Wait> wait = place_members(bench_, transaction, roster, roster.ready, roster.missing);
  if (wait) return wait;
  launch(transaction, roster);
  mark_started(roster);
  return std::nullopt;
}

bool Turns::contend(Attempt& attempt) {
  auto& [transaction, held, passed, roster, wait, objection] = attempt;
  // Evictions, or time, also make room under a queue's limit.
  std::optional<Roster> if_idle;
  if (!roster.held.empty()) {
    const Foresight foresight(bench_.cluster, Horizon::kIdle);
    if_idle = call_roll(bench_, *roster.gang);
  }
  Roster& contenders = if_idle ? *if_idle : roster;
  note_prospects(contenders);
  if (contenders.blocked || contenders.ready.empty()) return !held.empty();

  if (backfill(transaction, contenders, contenders.ready, contenders.missing)) {
    roster = call_roll(bench_, *roster.gang);
    wait.reset();
    return true;
  }
  if (!held.empty() && roster.gang->moves_from > bench_.now) {
    roster.wake_at(roster.gang->moves_from);
    return false;
  }
  const std::span<const Seat> reserved =
      std::span(held).first(!held.empty() && held.front().reserved ? held.size() : 0);
  // A gang that has evicted already must keep its room.
  if (held.size() == reserved.size()) objection = rings_.objection(bench_, contenders);
  std::optional<Clearance> clearance;
  if (objection.empty())
    clearance = find_clearance(bench_, transaction, contenders, reserved, no_victims_, retries_);
  if (objection.empty() && !clearance && !contenders.postponed)
    clearance = moves_.find(bench_, transaction, contenders, no_moves_);
  std::vector<Seat> seats;
  if (!clearance && !contenders.postponed)
    seats = reservations_.renew(bench_, transaction, contenders, held, passed, no_hold_);
  if (if_idle) roster.watch_too(*if_idle);
  if (clearance && !consultations_.approve(bench_, contenders, *clearance, plan_, objection)) return false;
  return clearance ? clear_room(attempt, *clearance) : hold(attempt, std::move(seats), true);
}

bool Turns::clear_room(Attempt& attempt, const Clearance& clearance) {
  auto& [transaction, held, passed, roster, wait, objection] = attempt;
  if (!clearance.victims.empty() || !clearance.displaced.empty())
    rings_.took(*clearance.seats.front().pod, bench_.now);
  for (const Pod* pod : clearance.reclaimed) rings_.lost(*pod, bench_.now);
  absl::flat_hash_set<Gang*> losers;
  for (const Seat& seat : clearance.displaced) {
    transaction.lift(*seat.pod);
    // A reservation stays, and waits for this gang too, until its holder finds better.
    if (seat.reserved) passed.push_back(seat);
    if (!seat.reserved) losers.insert(seat.pod->gang);
    disturbed_ = true;
  }
  for (Gang* gang : losers) {
    pace(gang->displaces_from, bench_.now, kQuickLosses);
    bench_.cluster.wake(gang);
  }
  if (!clearance.displaced.empty()) {
    Roster again = call_roll(bench_, *roster.gang);
    again.watch_too(roster);
    roster = std::move(again);
    if (consultations_.have_advised(bench_, roster, roster.ready)) wait = start(transaction, roster);
    if (roster.missing == 0) return true;
  }
  const bool moved = hold(attempt, clearance.seats, false);
  if (clearance.victims.empty()) return moved || !std::ranges::all_of(clearance.displaced, &Seat::reserved);

  transaction.commit();
  Preemption& preemption = plan_.preemptions.emplace_back();
  for (const Seat& seat : clearance.seats) preemption.nominations.push_back({seat.pod->ref, seat.node->name});
  for (const auto& [pod, why, destination, ground] : clearance.victims) {
    bench_.observer.condemned(*pod, ground, destination.has_value());
    bench_.cluster.condemn(*pod);
    preemption.evictions.push_back({pod->ref, pod->controller, why, destination.has_value()});
    if (destination) moves_.begin(bench_.cluster, *destination, bench_.now);
    disturbed_ = disturbed_ || !pod->gang_name.empty();
  }
  bench_.observer.evicting(preemption.evictions.size());
  bench_.entitlements.forget_shares();
  return true;
}

bool Turns::hold(Attempt& attempt, std::vector<Seat> seats, bool reserved) {
  for (Seat& seat : seats) {
    seat.nominated = true;
    seat.reserved = reserved;
    attempt.transaction.seat(seat);
  }
  const bool moved =
      seats.size() != attempt.held.size() ||
      std::ranges::any_of(attempt.held, [](const Seat& seat) { return Seat::of(*seat.pod) != seat; });
  // Its next turn sets the alarms for the pods that are in its new room.
  if (moved && reserved && !seats.empty()) bench_.cluster.wake(attempt.roster.gang);
  return moved;
}

bool Turns::backfill(Transaction& transaction, Roster& roster, std::span<const Member> members, int needed) {
  if (!consultations_.have_advised(bench_, roster, members)) return false;
  if (start_past(transaction, roster, members, needed,
                 reservations_.open_to_backfill(bench_, roster, members)))
    return true;
  const Node* node =
      members.size() == 1 ? reservations_.room_to_spare(bench_, roster, members.front()) : nullptr;
  if (node == nullptr) return false;
  std::vector<Seat> seats;
  for (Pod* pod : node->pods) {
    if (pod->reserved) seats.push_back(Seat::of(*pod));
  }
  roster.pins[members.front().pod] = node;
  const bool started = start_past(transaction, roster, members, needed, std::move(seats));
  roster.pins.clear();
  return started;
}

bool Turns::start_past(Transaction& transaction, Roster& roster, std::span<const Member> members, int needed,
                       std::vector<Seat> seats) {
  if (seats.empty()) return false;
  const Transaction::Mark before = transaction.mark();
  for (const Seat& seat : seats) transaction.lift(*seat.pod);
  if (!try_members(bench_, transaction, roster, members, needed)) {
    transaction.roll_back(before);
    return false;
  }
  launch(transaction, roster);
  seat_again(transaction, std::move(seats));
  return true;
}

void Turns::screen(std::span<const GangId> gangs) {
  auto is_new = [](const Pod* pod) { return pod->waiting() && pod->attempts == 0; };
  for (GangId id : gangs) {
    const Gang* gang = bench_.cluster.find_gang(id);
    if (gang == nullptr || std::ranges::none_of(gang->members, is_new)) continue;
    const Foresight foresight(bench_.cluster, Horizon::kIdle);
    note_prospects(call_roll(bench_, *gang));
  }
}

// Only what could start counts toward its queue's share.
void Turns::note_prospects(const Roster& contenders) {
  if (bench_.cluster.queue_tree().declared().empty()) return;
  auto note = [&](Pod& pod, bool futile) {
    if (pod.futile == futile) return;
    bench_.cluster.set_prospects(pod, pod.home, futile);
    bench_.entitlements.forget_shares();
    prospects_changed_ = true;
  };
  for (const auto& [pod, shard] : contenders.ready)
    note(*pod, contenders.blocked || !bench_.chooser.could_ever_fit(*pod, shard));
  for (const Roster::Held& held : contenders.held) note(*held.pod, true);
}

void Turns::grow(Roster& roster) {
  auto next = roster.ready.begin();
  for (bool placed = false; !placed && next != roster.ready.end(); ++next) {
    Transaction transaction(bench_.cluster);
    std::optional<Wait> wait = place_members(bench_, transaction, roster, {next, 1}, 1);
    if (!wait) launch(transaction, roster);
    placed = !wait || backfill(transaction, roster, {next, 1}, 1);
    if (placed) continue;
    bench_.chooser.watch_for_reasons(*next, roster.read);
    turn_down(*next->pod, std::make_shared<Wait>(*std::move(wait)), roster);
  }
  roster.ready.erase(roster.ready.begin(), next);
}

void Turns::launch(Transaction& transaction, Roster& roster) {
  for (Pod* pod : transaction.placed()) count_attempt(*pod, true);
  const bool required = roster.missing > 0;
  if (required) bench_.observer.starting(*roster.gang, transaction.placed());
  dispatch_.add(roster.gang->id, {roster.gang->name, transaction.commit(), required && roster.half_bound},
                required);
}

void Turns::turn_down(Pod& pod, const std::shared_ptr<const Wait>& wait, Roster& roster) {
  count_attempt(pod, false);
  report(bench_.cluster, pod, wait, plan_, roster.read);
}

void Turns::count_attempt(Pod& pod, bool placed) const {
  if (pod.attempts++ == 0) pod.first_attempt = bench_.now;
  bench_.observer.attempted(pod, placed);
}

}  // namespace muster
