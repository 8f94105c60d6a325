#include "scheduler/cycle/preemption.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "scheduler/cycle/gang_search.h"
#include "scheduler/cycle/victim_stream.h"

namespace muster {
namespace {

// A set of victims can turn out to break a budget, a gang's minimum or a queue's quota. The search then
// starts over without the pods at fault, this many times at most.
constexpr int kMaxRounds = 32;

// Roughly what the steps of a search take on a slow core.
constexpr absl::Duration kEffortOfNode = absl::Nanoseconds(200);
constexpr absl::Duration kEffortOfCandidate = absl::Microseconds(2);
constexpr absl::Duration kEffortOfMove = absl::Microseconds(1);

Clearance clearance_of(Vacancy vacancy, VictimRules& rules) {
  Clearance clearance{std::move(vacancy.seats)};
  for (const Vacancy::Loss& loss : vacancy.losses) {
    for (const Seat& seat : loss.seats) {
      const Ground ground = rules.ground_for(*seat.pod);
      if (ground != Ground::kPriority) clearance.reclaimed.push_back(seat.pod);
      if (seat.nominated) {
        clearance.displaced.push_back(seat);
      } else {
        clearance.victims.emplace_back(seat.pod, rules.explain(*seat.pod), std::nullopt, ground);
      }
    }
  }
  return clearance;
}

std::optional<Clearance> search_victims(const Workbench& bench, Transaction& transaction, Roster& roster,
                                        const Contender& contender) {
  VictimRules rules(bench, roster, contender);
  const bool barred = std::ssize(roster.ready) == roster.missing && is_limited(bench, roster);
  for (int round = 0; round < kMaxRounds; ++round) {
    VictimStream stream(bench.cluster, rules, contender.priority);
    if (barred && !stream.reaches(limiting_queue(*roster.ready.front().pod->queue))) break;
    std::optional<Vacancy> vacancy = find_vacancy(bench, transaction, roster, [&] { return stream.next(); });
    roster.effort += stream.pods_read() * kEffortOfCandidate;
    if (vacancy && rules.vet(vacancy->losses)) return clearance_of(*std::move(vacancy), rules);
    if (!vacancy && !rules.protect_companions() && !rules.reconsider()) break;
  }
  return std::nullopt;
}

// One preferred domain is worth more than cheaper victims all over the cluster.
std::optional<Clearance> search_domains(const Workbench& bench, Transaction& transaction, Roster& roster,
                                        const Contender& contender) {
  roster.lanes = contender.entitlement.lanes;
  roster.insists_on_preferred = !roster.topology.preferred.empty() && !was_nominated(roster);
  std::optional<Clearance> clearance = search_victims(bench, transaction, roster, contender);
  if (std::exchange(roster.insists_on_preferred, false) && !clearance)
    clearance = search_victims(bench, transaction, roster, contender);
  roster.lanes.clear();
  return clearance;
}

Prey prey_of_reclaim(const Workbench& bench, Roster& roster, const Contender& contender) {
  const VictimRules rules(bench, roster, contender);
  Prey prey{contender.priority, true};
  for (const auto& [name, queue] : bench.cluster.queues()) {
    if (!rules.may_reclaim(*queue, false)) prey.spared_queues.push_back(name);
  }
  std::ranges::sort(prey.spared_queues);
  return prey;
}

int64_t copies_without(const Prey& prey, const Shape& shape, const Node& node) {
  Usage freed;
  Usage kept;
  auto is_short = [&](const auto& request) {
    const int64_t offered = node.allocatable[request.first];
    return offered >= request.second && kept[request.first] > offered - request.second;
  };
  for (const Pod* pod : node.pods) {
    const bool goes = prey.includes(*pod);
    pod->add_footprint(goes ? freed : kept);
    // A footprint overstates what a sharer keeps.
    if (!goes && node.shared_gpus.empty() && std::ranges::any_of(shape.requests, is_short)) return 0;
  }
  return copies_that_fit(shape, node, freed);
}

// Whether the members would have room if all the prey were gone. A search would read every candidate to find
// that they would not.
bool could_make_room(const Workbench& bench, Roster& roster, const Prey& prey) {
  std::map<std::tuple<const Shape*, Name, Name>, std::pair<const Member*, int64_t>> kinds;
  for (const Member& member : roster.ready)
    ++kinds.try_emplace({member.pod->shape.get(), member.shard, member.pod->scheduler}, &member, 0)
          .first->second.second;
  const NodeTable& nodes = bench.cluster.nodes();
  int64_t room = 0;
  for (const auto& [member, count] : kinds | std::views::values) {
    const Ranking& ranking = bench.chooser.ranking(*member);
    int64_t copies = 0;
    for (NodeId step = 0; step < nodes.slots() && copies < count; ++step) {
      // Each gang starts elsewhere, since those before it have used up the first nodes.
      const NodeId id = (roster.gang->id + step) % nodes.slots();
      if (!ranking.could_fit(id)) continue;
      roster.effort += kEffortOfNode;
      copies +=
          std::max<int64_t>(ranking.fits(id) ? 1 : 0, copies_without(prey, *member->pod->shape, nodes[id]));
    }
    room += std::min(copies, count);
  }
  return room >= roster.missing;
}

std::optional<Clearance> search_all_grounds(const Workbench& bench, Transaction& transaction, Roster& roster,
                                            Contender contender) {
  const Queue& queue = *roster.ready.front().pod->queue;
  // A teammate that made way for a gang within quota would only reclaim in its turn.
  contender.spares_own_queue = contender.entitlement.quota_depth == queue.depth &&
                               bench.cluster.any_priority_below(contender.priority);
  std::optional<Clearance> clearance = search_domains(bench, transaction, roster, contender);
  if (std::exchange(contender.spares_own_queue, false) && !clearance)
    clearance = search_domains(bench, transaction, roster, contender);
  if (clearance || contender.entitlement.lanes.empty()) return clearance;
  contender.entitlement = bench.entitlements.of(queue, contender.ask, false);
  return search_domains(bench, transaction, roster, contender);
}

// Where it finds nothing, the roster watches what could change that.
std::optional<Clearance> search_or_watch(const Workbench& bench, Transaction& transaction, Roster& roster,
                                         const Contender& contender, bool searches) {
  const Queue& queue = *roster.ready.front().pod->queue;
  Prey prey{contender.priority, contender.entitlement.any(queue)};
  bool hopeless = false;
  if (searches) {
    if (prey.by_reclaim && contender.reserved.empty() && contender.entitlement.lanes.empty()) {
      Prey narrower = prey_of_reclaim(bench, roster, contender);
      hopeless = !could_make_room(bench, roster, narrower);
      if (hopeless) prey = std::move(narrower);
    }
    std::optional<Clearance> clearance =
        hopeless ? std::nullopt : search_all_grounds(bench, transaction, roster, contender);
    bench.observer.phase_ended(Observer::Phase::kPreemption, *roster.ready.front().pod,
                               clearance.has_value());
    if (clearance) return clearance;
  }
  for (const Member& member : roster.ready) bench.chooser.watch_for_victims(member, prey, roster.read);
  bench.entitlements.watch(queue, contender.ask, roster.read, hopeless);
  return std::nullopt;
}

}  // namespace

bool still_clearing(const Workbench& bench, Transaction& transaction, Roster& roster,
                    std::span<const Seat> held) {
  auto told = [](const Member& member) { return member.pod->reported != nullptr; };
  auto draining = [](const Seat& seat) { return !seat.node->leaving.empty(); };
  if (roster.blocked || !roster.held.empty() || std::ssize(held) != roster.missing || roster.ready.empty() ||
      std::ranges::none_of(held, draining) || !std::ranges::all_of(roster.ready, told)) {
    return false;
  }
  const Transaction::Mark before = transaction.mark();
  bool same = false;
  if (!try_members(bench, transaction, roster, roster.ready, roster.missing)) {
    for (const Seat& seat : held) {
      for (Pod* pod : draining(seat) ? seat.node->pods : std::vector<Pod*>()) {
        if (pod->departing()) transaction.lift(*pod);
      }
    }
    same = try_members(bench, transaction, roster, roster.ready, roster.missing) &&
           std::ranges::all_of(held, [](const Seat& seat) {
             return seat.pod->node == seat.node && seat.pod->reservation == seat.reservation;
           });
  }
  transaction.roll_back(before);
  return same;
}

std::optional<Clearance> find_clearance(const Workbench& bench, Transaction& transaction, Roster& roster,
                                        std::span<const Seat> reserved, DeadEnds& dead_ends,
                                        Retries& retries) {
  std::optional<Contender> contender = contender_for(bench, roster);
  if (!contender) return std::nullopt;
  contender->reserved = reserved;
  const Queue& queue = *roster.ready.front().pod->queue;
  const bool entitled = contender->entitlement.any(queue);
  // A gang that has evicted already must keep its room.
  if (entitled && bench.now < bench.reclaims_from && !was_nominated(roster)) {
    roster.wake_at(bench.reclaims_from);
    return std::nullopt;
  }
  const bool worth_a_search = entitled || bench.cluster.any_priority_below(contender->priority) ||
                              !bench.lapsed.empty() || !reserved.empty() || was_nominated(roster);
  const bool readable = bench.cluster.budgets().readable();
  if (worth_a_search && !readable) roster.read.add(bench.cluster.budgets().changed());

  const bool searches = worth_a_search && readable;
  if (searches && reserved.empty() && dead_ends.recall(bench, roster)) return std::nullopt;
  if (roster.half_bound || !reserved.empty() || was_nominated(roster))
    return search_or_watch(bench, transaction, roster, *contender, searches);

  const std::optional<GangKind> kind = kind_of(bench, roster);
  const Retries::Seeker seeker = kind ? Retries::Seeker(*kind) : roster.gang->id;
  roster.postponed = searches && retries.postpones(seeker, contender->priority, roster.read);
  if (roster.postponed) return std::nullopt;
  const Journal::Position before = bench.cluster.nodes().journal().end();
  Topics read = std::exchange(roster.read, {});
  std::optional<Clearance> clearance = search_or_watch(bench, transaction, roster, *contender, searches);
  std::swap(read, roster.read);
  if (clearance) {
    for (const Topic& topic : read) roster.read.add(topic);
    retries.succeeded(seeker);
    return clearance;
  }
  retries.watch(seeker, contender->priority, read, roster.read);
  if (!searches) return std::nullopt;
  const auto moves = static_cast<int64_t>(bench.cluster.nodes().journal().end() - before);
  retries.failed(seeker, roster.effort + moves * kEffortOfMove);
  dead_ends.remember(bench, roster);
  return std::nullopt;
}

}  // namespace muster
