#include "scheduler/cycle/turn.h"

#include <algorithm>

#include "scheduler/cycle/gang_search.h"

namespace muster {
namespace {

bool changes_nothing(const Clearance& clearance, const std::vector<Seat>& held) {
  auto same = [](const Seat& a, const Seat& b) {
    return a.pod == b.pod && a.node == b.node && a.reservation == b.reservation;
  };
  return clearance.victims.empty() && clearance.displaced.empty() &&
         std::ranges::is_permutation(clearance.seats, held, same);
}

}  // namespace

void report(const Cluster& cluster, Pod& pod, std::shared_ptr<const Wait> wait, Plan& plan, Topics& read) {
  plan.claim_releases.append_range(cluster.devices().releases_for(pod, read));
  if (pod.nominated) {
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
  // Held room is given up for the length of the turn, so that the gang can take it, or better.
  Transaction transaction(bench_.cluster);
  std::vector<Seat> held;
  for (Pod* pod : gang.members) {
    if (!pod->nominated) continue;
    held.push_back(Seat::of(*pod));
    transaction.lift(*pod);
  }
  Roster roster = call_roll(bench_, gang);
  bench_.observer.phase_ended(Observer::Phase::kAdmission, *gang.members.front(),
                              !roster.blocked && !roster.ready.empty());

  if (!held.empty() && still_clearing(bench_, transaction, roster, held)) {
    for (const Member& member : std::exchange(roster.ready, {}))
      bench_.chooser.watch_for_room(member, roster.read);
    return roster;
  }

  const bool elastic = roster.missing == 0;
  std::optional<Wait> wait = start(transaction, roster);
  if (roster.missing > 0) {
    const std::optional<Clearance> clearance = find_clearance(bench_, transaction, roster, dead_ends_);
    if (clearance && changes_nothing(*clearance, held)) {
      transaction.roll_back();
    } else if (clearance) {
      if (!clearance->displaced.empty()) wait = take_over(transaction, roster, clearance->displaced);
      if (roster.missing > 0) hold(transaction, *clearance);
    }
  }
  transaction.commit();

  for (auto& [pod, cause] : std::exchange(roster.held, {}))
    turn_down(*pod, std::make_shared<Wait>(std::move(cause)), roster);
  if (wait) {
    const auto shared = std::make_shared<const Wait>(*std::move(wait));
    for (const Member& member : std::exchange(roster.ready, {})) turn_down(*member.pod, shared, roster);
  }
  if (elastic) grow(roster);
  return roster;
}

std::optional<Wait> Turns::start(Transaction& transaction, Roster& roster) {
  if (roster.blocked || roster.ready.empty() || roster.missing == 0) return roster.blocked;
  std::optional<Wait> wait = place_members(bench_, transaction, roster, roster.ready, roster.missing);
  if (wait) return wait;
  launch(transaction, roster);
  roster.missing = 0;
  std::erase_if(roster.ready, [](const Member& member) { return !member.pod->waiting(); });
  return std::nullopt;
}

std::optional<Wait> Turns::take_over(Transaction& transaction, Roster& roster,
                                     std::span<Pod* const> displaced) {
  for (Pod* pod : displaced) {
    transaction.lift(*pod);
    bench_.cluster.wake(*pod->gang);
  }
  Roster again = call_roll(bench_, *roster.gang);
  again.watch_too(roster);
  roster = std::move(again);
  return start(transaction, roster);
}

void Turns::grow(Roster& roster) {
  auto next = roster.ready.begin();
  for (bool placed = false; !placed && next != roster.ready.end(); ++next) {
    Transaction transaction(bench_.cluster);
    std::optional<Wait> wait = place_members(bench_, transaction, roster, {next, 1}, 1);
    placed = !wait;
    if (placed) {
      launch(transaction, roster);
    } else {
      turn_down(*next->pod, std::make_shared<Wait>(*std::move(wait)), roster);
    }
  }
  roster.ready.erase(roster.ready.begin(), next);
}

void Turns::launch(Transaction& transaction, Roster& roster) {
  for (Pod* pod : transaction.placed()) count_attempt(*pod, true);
  const bool required = roster.missing > 0;
  dispatch_.add(roster.gang->id, {roster.gang->name, transaction.commit(), required && roster.half_bound},
                required);
}

void Turns::hold(Transaction& transaction, const Clearance& clearance) {
  Preemption preemption;
  for (Seat seat : clearance.seats) {
    preemption.nominations.push_back({seat.pod->ref, seat.node->name});
    seat.nominated = true;
    transaction.seat(std::move(seat));
  }
  transaction.commit();
  if (clearance.victims.empty()) return;
  for (const auto& [pod, why] : clearance.victims) {
    bench_.cluster.condemn(*pod);
    preemption.evictions.push_back({pod->ref, pod->controller, why});
  }
  bench_.observer.evicting(preemption.evictions.size());
  plan_.preemptions.push_back(std::move(preemption));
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
