#include "scheduler/cycle/engine.h"

#include <algorithm>

#include "scheduler/cycle/gang_search.h"

namespace muster {
namespace {

constexpr int kMaxTurnsPerCycle = 2048;

absl::Duration backoff_after(int refusals) {
  return absl::Seconds(std::min(1 << std::clamp(refusals - 1, 0, 4), 10));
}

}  // namespace

Engine::Engine(Policy policy, Profiles profiles, EngineOptions options)
    : options_(std::move(options)),
      cluster_(std::move(policy)),
      configured_(std::make_unique<Configured>(cluster_, std::move(profiles))) {}

void Engine::configure(Policy policy, Profiles profiles) {
  configured_ = std::make_unique<Configured>(cluster_, std::move(profiles));
  cluster_.set_policy(std::move(policy));  // Names every gang in the news, which fills the new agenda.
}

absl::Time Engine::due() const {
  const bool may_place =
      configured_->agenda.anyone_in_line() && dispatch_.outstanding() < options_.max_outstanding;
  if (may_place || cluster_.has_news() || dispatch_.has_ready() || !plan_.empty())
    return absl::InfinitePast();
  return configured_->agenda.next_alarm();
}

Plan Engine::run(absl::Time now) {
  auto& [profiles, chooser, agenda] = *configured_;
  const Workbench bench{cluster_, profiles, chooser, options_.served_shards};
  News news = cluster_.take_news();
  chooser.announce_room(news);
  agenda.hear(std::move(news), now);

  // An elastic gang grows by one member a turn, and keeps its roster between turns.
  absl::flat_hash_map<GangId, Roster> rosters;
  agenda.begin_round();
  for (int turn = 0; turn < kMaxTurnsPerCycle && dispatch_.outstanding() < options_.max_outstanding; ++turn) {
    const Gang* gang = agenda.next();
    if (gang == nullptr) break;
    const auto [roster, first_turn] = rosters.try_emplace(gang->id);
    if (first_turn) roster->second = call_roll(bench, *gang);
    if (take_turn(bench, roster->second)) {
      agenda.line_up(gang->id);
    } else {
      agenda.sleep(gang->id, std::move(roster->second.read));
      rosters.erase(roster);
    }
  }
  plan_.starts = dispatch_.take_ready();
  return std::exchange(plan_, {});
}

bool Engine::take_turn(const Workbench& bench, Roster& roster) {
  for (auto& [pod, wait] : std::exchange(roster.held, {}))
    report(*pod, std::make_shared<Wait>(std::move(wait)), roster.read);
  if (roster.blocked) report_ready(roster, *roster.blocked);
  if (roster.ready.empty()) return false;
  return roster.missing > 0 ? start(bench, roster) : grow(bench, roster);
}

bool Engine::start(const Workbench& bench, Roster& roster) {
  auto placements = place_members(bench, roster, roster.ready, roster.missing);
  if (!placements) {
    report_ready(roster, std::move(placements.error()));
    return false;
  }
  dispatch_.add(roster.gang->id, {roster.gang->name, *std::move(placements), roster.half_bound}, true);
  roster.missing = 0;
  std::erase_if(roster.ready, [](const Member& member) { return !member.pod->waiting(); });
  return !roster.ready.empty();
}

bool Engine::grow(const Workbench& bench, Roster& roster) {
  auto next = roster.ready.begin();
  for (bool placed = false; !placed && next != roster.ready.end(); ++next) {
    auto placements = place_members(bench, roster, {next, 1}, 1);
    placed = placements.has_value();
    if (placed) {
      dispatch_.add(roster.gang->id, {roster.gang->name, *std::move(placements)}, false);
    } else {
      report(*next->pod, std::make_shared<Wait>(std::move(placements.error())), roster.read);
    }
  }
  roster.ready.erase(roster.ready.begin(), next);
  return !roster.ready.empty();
}

void Engine::report_ready(Roster& roster, Wait wait) {
  const auto shared = std::make_shared<const Wait>(std::move(wait));
  for (const Member& member : std::exchange(roster.ready, {})) report(*member.pod, shared, roster.read);
}

void Engine::report(Pod& pod, const std::shared_ptr<const Wait>& wait, Topics& read) {
  plan_.claim_releases.append_range(cluster_.devices().releases_for(pod, read));
  if (pod.reported && *pod.reported == *wait) return;
  Report& entry = plan_.reports.emplace_back(pod.ref, pod.revision, *wait);
  // The last report may be written and not yet seen, so the condition that the pod shows proves nothing.
  if (pod.reported && pod.revision.condition == *wait) entry.revision.condition.reset();
  pod.reported = wait;
}

Pod* Engine::release(const PodRef& ref) {
  Pod* pod = cluster_.find_pod(ref.uid);
  if (pod == nullptr || !pod->planned()) return nullptr;
  cluster_.release(*pod);
  return pod;
}

void Engine::settle(const Outcome& outcome, absl::Time now) {
  for (const PodRef& dropped : dispatch_.settle(outcome)) release(dropped);
  const bool refused = outcome.kind == Outcome::Kind::kRefused;
  if (!refused && outcome.kind != Outcome::Kind::kWithdrawn) return;
  Pod* pod = release(outcome.pod);
  if (pod == nullptr || pod->gang == nullptr) return;
  Topics unused;  // The gang gets another turn in any case.
  if (refused) ++pod->refusals;
  configured_->agenda.back_off(pod->gang->id, now + backoff_after(pod->refusals));
  report(*pod,
         std::make_shared<Wait>(refused ? Wait::Reason::kInvalidRequest : Wait::Reason::kWaitingForMembers,
                                outcome.message),
         unused);
}

}  // namespace muster
