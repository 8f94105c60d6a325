#include "scheduler/cycle/engine.h"

#include <algorithm>

#include <absl/container/flat_hash_map.h>

#include "scheduler/cycle/turn.h"

namespace muster {
namespace {

constexpr int kMaxTurnsPerCycle = 2048;
// Or whatever keeps editing queues would switch reclaim off.
constexpr int kMostDelaysInARow = 12;
// How long a pod whose eviction was refused is left alone.
constexpr absl::Duration kSparedFor = absl::Seconds(30);

// As long as the API server itself keeps an eviction in a budget's status.
constexpr absl::Duration kBudgetsCatchUpIn = absl::Minutes(2);

absl::Duration backoff_after(int refusals) {
  return absl::Seconds(std::min(1 << std::clamp(refusals - 1, 0, 4), 10));
}

}  // namespace

Engine::Engine(Policy policy, Profiles profiles, EngineOptions options)
    : options_(std::move(options)),
      cluster_(std::move(policy)),
      configured_(std::make_unique<Configured>(cluster_, std::move(profiles), options_.search_ration)) {}

void Engine::configure(Policy policy, Profiles profiles) {
  configured_ = std::make_unique<Configured>(cluster_, std::move(profiles), options_.search_ration);
  consultations_.start_over(cluster_);
  recalls_.doubt_all();
  cluster_.set_policy(std::move(policy));  // Names every gang in the news, which fills the new agenda.
}

void Engine::apply(Change change) {
  recalls_.foresee(cluster_, change);
  cluster_.apply(std::move(change));
}

void Engine::delay_reclaim(absl::Time now) {
  if (now >= reclaims_from()) first_queue_change_ = now;
  last_queue_change_ = now;
}

absl::Time Engine::reclaims_from() const {
  const absl::Duration delay = cluster_.policy().sharing.reclaim_delay;
  return std::min(last_queue_change_ + delay, first_queue_change_ + kMostDelaysInARow * delay);
}

absl::Time Engine::due() const {
  const bool may_place =
      configured_->agenda.anyone_in_line() && dispatch_.outstanding() < options_.max_outstanding;
  if (may_place || cluster_.has_news() || dispatch_.has_ready() || !plan_.empty() || consultations_.due() ||
      recalls_.due())
    return absl::InfinitePast();
  return std::min({configured_->agenda.next_alarm(), configured_->retries.due(),
                   grace_periods_.next_lapse(cluster_), cluster_.next_overdue(), moves_.next_expiry(),
                   use_history_.next_sample(cluster_),
                   evictions_.empty() ? absl::InfiniteFuture() : evictions_.front().first});
}

Workbench Engine::workbench(absl::Time now) {
  auto& [profiles, chooser, entitlements, agenda, retries] = *configured_;
  return {cluster_,
          profiles,
          chooser,
          entitlements,
          options_.served_shards,
          now,
          grace_periods_.lapsed(),
          *options_.observer,
          reclaims_from()};
}

Plan Engine::run(absl::Time now) {
  auto& [profiles, chooser, entitlements, agenda, retries] = *configured_;
  for (; !evictions_.empty() && evictions_.front().first <= now; evictions_.pop_front())
    cluster_.forget_eviction(evictions_.front().second);
  cluster_.mark_overdue(now);
  cluster_.learn_demand();
  plan_.recent_use = use_history_.sample(cluster_, now);
  reservations_.tidy(cluster_, now);
  consultations_.advance(cluster_);
  News news = cluster_.take_news();
  consultations_.forget_gone(cluster_, news.gangs);
  grace_periods_.hear(cluster_, news, now);
  moves_.hear(cluster_, news.gangs, now);
  chooser.announce_room(news);
  entitlements.hear(news);
  retries.hear(news, now);
  const std::vector<GangId> changed =
      cluster_.queue_tree().declared().empty() ? std::vector<GangId>() : news.gangs;
  options_.observer->gangs_changed(news.gangs);
  const Workbench bench = workbench(now);
  plan_.recalls = recalls_.find(bench, dispatch_.ready(), news.gangs);
  agenda.hear(std::move(news), now);

  Turns turns(bench, reservations_, moves_, retries, rings_, consultations_, dispatch_, plan_);
  turns.screen(changed);
  // An elastic gang grows by one member a turn, and keeps its roster between turns.
  absl::flat_hash_map<GangId, Roster> rosters;
  for (int turn = 0; turn < kMaxTurnsPerCycle && dispatch_.outstanding() < options_.max_outstanding; ++turn) {
    const Gang* gang = agenda.next();
    if (gang == nullptr) break;
    const auto [entry, first_turn] = rosters.try_emplace(gang->id);
    Roster& roster = entry->second;
    const size_t preemptions = plan_.preemptions.size();
    bench.observer.turn_began();
    if (first_turn) {
      roster = turns.open(*gang);
    } else {
      turns.grow(roster);
    }
    if (!roster.ready.empty()) {
      agenda.line_up_again(gang->id, *roster.ready.front().pod);
    } else {
      consultations_.conclude(bench, roster);
      agenda.sleep(gang->id, std::move(roster.read), roster.alarm);
      rosters.erase(entry);
    }
    if (turns.disturbed_others()) break;
    if (plan_.preemptions.size() > preemptions) agenda.reorder();
  }
  plan_.starts = dispatch_.take_ready();
  recalls_.track(cluster_, plan_);
  return std::exchange(plan_, {});
}

void Engine::settle(const Outcome& outcome, absl::Time now) {
  recalls_.settle(outcome);
  if (outcome.kind < Outcome::Kind::kEvicted) {
    settle_placement(outcome, now);
  } else {
    settle_eviction(outcome, now);
  }
}

void Engine::settle_placement(const Outcome& outcome, absl::Time now) {
  options_.observer->placement_ended(outcome.pod, outcome.kind == Outcome::Kind::kBound, now);
  for (const PodRef& dropped : dispatch_.settle(outcome)) {
    options_.observer->placement_ended(dropped, false, now);
    if (Pod* pod = cluster_.find_pod(dropped.uid); pod != nullptr && pod->planned()) cluster_.release(*pod);
  }
  Pod* pod = cluster_.find_pod(outcome.pod.uid);
  if (pod == nullptr || outcome.kind == Outcome::Kind::kOvertaken) return;
  const bool refused = outcome.kind == Outcome::Kind::kRefused;
  if (outcome.kind != Outcome::Kind::kWithdrawn) options_.observer->answered(*pod, !refused, now);
  if (outcome.kind == Outcome::Kind::kBound || !pod->planned()) return;

  if (refused && pod->reservation.keeps_gpus && !std::ranges::contains(pod->failed_on, pod->node->name))
    pod->failed_on.push_back(pod->node->name);
  const bool failed_here = std::ranges::contains(pod->failed_on, pod->node->name);
  cluster_.release(*pod);
  if (pod->gang == nullptr) return;
  if (refused || failed_here) {
    pod->evicts_from = now + absl::Minutes(1 << std::min(pod->refusals, 6));
    ++pod->refusals;
  }
  configured_->agenda.back_off(pod->gang->id, now + backoff_after(pod->refusals));
  Topics unused;  // The gang gets another turn in any case.
  const Wait::Reason reason = refused ? Wait::Reason::kInvalidRequest : Wait::Reason::kWaitingForMembers;
  report(cluster_, *pod, std::make_shared<Wait>(reason, outcome.message), plan_, unused);
}

// The gang that held the room wakes, finds that it no longer comes free, and looks for other victims.
void Engine::settle_eviction(const Outcome& outcome, absl::Time now) {
  Pod* pod = cluster_.find_pod(outcome.pod.uid);
  options_.observer->eviction_ended(outcome.pod, outcome.kind == Outcome::Kind::kEvicted);
  if (outcome.kind == Outcome::Kind::kEvicted || outcome.may_land || pod == nullptr)
    evictions_.emplace_back(now + kBudgetsCatchUpIn, outcome.pod);
  if (outcome.kind != Outcome::Kind::kEvicted) moves_.cancel(cluster_, outcome.pod.uid);
  if (pod == nullptr || outcome.kind == Outcome::Kind::kEvicted) return;
  if (outcome.kind == Outcome::Kind::kEvictionRefused) pod->spared_until = now + kSparedFor;
  cluster_.pardon(*pod, /*refunds_budgets=*/!outcome.may_land);
}

}  // namespace muster
