#include "scheduler/cycle/consultations.h"

#include <algorithm>
#include <ranges>

namespace muster {
namespace {

// An extender can change its mind with no sign in the cluster, so a gang that it keeps waiting is asked about
// again, less and less often. A change in the cluster cuts the pause short.
constexpr int kMostDoublings = 6;
constexpr absl::Duration kLongestRest = absl::Seconds(10);
// Beside one for each node. Victims that keep changing would otherwise be vetted for ever.
constexpr int kSpareVettings = 16;

using NodeNames = std::shared_ptr<const std::vector<Name>>;

// Where a member's fellows go is not known yet, so only a lone pod's nodes pass the rules about other pods.
// Held room may be open to it too.
NodeNames candidates_for(const Workbench& bench, const Member& member, bool alone, Topics& read) {
  const std::vector<NodeTest> tests =
      alone ? bench.chooser.prepare_tests(member, read) : std::vector<NodeTest>();
  const std::map<Name, NodeId> held =
      bench.cluster.nominated().empty() ? std::map<Name, NodeId>() : bench.chooser.held_nodes(member);
  const Ranking& ranking = bench.chooser.ranking(member);
  auto names = std::make_shared<std::vector<Name>>();
  for (const Node* node : bench.cluster.nodes().by_name()) {
    auto passes = [&](const NodeTest& test) { return test(*node).ok(); };
    if (ranking.fits(node->id) ? std::ranges::all_of(tests, passes) : held.contains(node->name))
      names->push_back(node->name);
  }
  return names;
}

std::vector<Consultation> questions_about_nodes(const Workbench& bench, Roster& roster) {
  std::vector<Consultation> questions;
  std::map<std::tuple<const Shape*, Name, Name>, NodeNames> by_kind;
  for (const Member& member : roster.ready) {
    const Pod& pod = *member.pod;
    const ExtenderSet extenders = advisers_of(bench.cluster.policy().extenders, pod.shape->requests);
    if (extenders == 0) continue;
    NodeNames& nodes = by_kind[{pod.shape.get(), member.shard, pod.scheduler}];
    if (nodes == nullptr) nodes = candidates_for(bench, member, roster.ready.size() == 1, roster.read);
    if (!nodes->empty()) questions.push_back({.pod = pod.ref, .extenders = extenders, .nodes = nodes});
  }
  return questions;
}

// Pods that are leaving anyway count as victims, since the extender still sees them there.
Consultation question_about_victims(const Workbench& bench, const Seat& seat, const Clearance& clearance) {
  const std::span<const ExtenderSpec> extenders = bench.cluster.policy().extenders;
  Consultation question{.pod = seat.pod->ref,
                        .extenders = advisers_of(extenders, seat.pod->shape->requests),
                        .nodes = std::make_shared<std::vector<Name>>(1, seat.node->name),
                        .evicts = true};
  for (const Pod* pod : seat.node->pods) {
    if (!pod->departing() && !std::ranges::contains(clearance.victims, pod, &Clearance::Victim::pod))
      continue;
    question.victims.push_back(pod->ref);
    question.relieved |= extenders_where(
        extenders, [&](const ExtenderSpec& e) { return e.manages_some_of(pod->shape->requests); });
  }
  return question;
}

}  // namespace

void Consultations::start_over(Cluster& cluster) {
  for (const GangId id : sessions_ | std::views::keys) {
    if (const Gang* gang = cluster.find_gang(id))
      std::ranges::for_each(gang->members, [](Pod* pod) { pod->advice = nullptr; });
  }
  sessions_.clear();
  lanes_.clear();
}

void Consultations::hear(Cluster& cluster, ExtenderAnswer answer) {
  const auto found = sessions_.find(answer.gang);
  if (found == sessions_.end() || found->second.round != answer.round) return;
  Session& session = found->second;
  if (session.error.empty()) session.error = answer.advice.error;
  if (Pod* pod = cluster.find_pod(answer.uid); pod != nullptr && pod->waiting()) {
    if (answer.evicts) {
      // That the node would do without its victims does not mean that it does with them.
      Advice merged = pod->advice != nullptr ? *pod->advice : Advice();
      merged.rejected.merge(answer.advice.rejected);
      merged.error = answer.advice.error;
      answer.advice = std::move(merged);
    }
    if (last_advice_ == nullptr || *last_advice_ != answer.advice)
      last_advice_ = std::make_shared<const Advice>(std::move(answer.advice));
    pod->advice = last_advice_;
  }
  if (--session.unanswered > 0) return;
  session.outdated.clear();
  cluster.wake(cluster.find_gang(answer.gang));
}

std::shared_ptr<const Advice> Consultations::last_advice_to(const Pod& pod) const {
  const auto session = pod.gang != nullptr ? sessions_.find(pod.gang->id) : sessions_.end();
  if (session == sessions_.end()) return pod.advice;
  const auto outdated = session->second.outdated.find(pod.ref.uid);
  return outdated != session->second.outdated.end() ? outdated->second : pod.advice;
}

bool Consultations::is_asking(GangId gang) const {
  const auto session = sessions_.find(gang);
  return session != sessions_.end() && session->second.unanswered > 0;
}

bool Consultations::due() const {
  return !std::ranges::all_of(lanes_ | std::views::values,
                              [&](const Lane& lane) { return is_asking(lane.holder); });
}

void Consultations::advance(Cluster& cluster) {
  for (Lane& lane : lanes_ | std::views::values) {
    if (is_asking(lane.holder) || (lane.holder != 0 && !std::exchange(lane.had_turn, true))) continue;
    lane.holder = 0;
    for (auto& line : lane.lines | std::views::values)
      cluster.wake(cluster.find_gang(std::get<GangId>(line.extract(line.begin()).value())));
    std::erase_if(lane.lines, [](const auto& line) { return line.second.empty(); });
  }
  std::erase_if(lanes_,
                [](const auto& lane) { return lane.second.holder == 0 && lane.second.lines.empty(); });
}

void Consultations::forget_gone(const Cluster& cluster, std::span<const GangId> changed) {
  if (sessions_.empty()) return;
  for (const GangId gang : changed) {
    if (cluster.find_gang(gang) == nullptr) sessions_.erase(gang);
  }
}

ExtenderSet Consultations::advisers(const Workbench& bench, std::span<const Member> members) const {
  const std::span<const ExtenderSpec> extenders = bench.cluster.policy().extenders;
  ExtenderSet all = 0;
  if (!enabled_ || extenders.empty()) return all;
  for (const Member& member : members) all |= advisers_of(extenders, member.pod->shape->requests);
  return all;
}

bool Consultations::have_advised(const Workbench& bench, const Roster& roster,
                                 std::span<const Member> members) const {
  if (advisers(bench, members) == 0) return true;
  const auto session = sessions_.find(roster.gang->id);
  auto is_advised = [&](const Member& m) {
    return m.pod->advice != nullptr || advisers(bench, {&m, 1}) == 0;
  };
  return session != sessions_.end() && session->second.fresh && session->second.unanswered == 0 &&
         std::ranges::all_of(members, is_advised);
}

bool Consultations::may_ask(ExtenderSet extenders, const Roster& roster) {
  const auto lane = lanes_.find(extenders);
  if (lane == lanes_.end() || lane->second.holder == 0 || lane->second.holder == roster.gang->id) return true;
  const Pod& first = *roster.ready.front().pod;
  lane->second.lines[first.queue->name].emplace(!roster.half_bound, -int64_t{first.priority}, first.created,
                                                roster.gang->id);
  return false;
}

void Consultations::keep_outdated(Session& session, const Gang& gang) {
  if (!session.outdated.empty()) return;  // Nothing has been heard since.
  for (const Pod* pod : gang.members) {
    if (pod->advice != nullptr) session.outdated.emplace(pod->ref.uid, pod->advice);
  }
}

void Consultations::begin(Session& session, const Roster& roster) {
  keep_outdated(session, *roster.gang);
  session = {.fresh = true,
             .failures = session.failures,
             .rests_until = session.rests_until,
             .outdated = std::move(session.outdated)};
  for (Pod* pod : roster.gang->members) pod->advice = nullptr;
}

void Consultations::ask(ExtenderSet extenders, GangId gang, std::vector<Consultation> questions, Plan& plan) {
  Session& session = sessions_[gang];
  session.round = ++rounds_;
  session.unanswered = questions.size();
  Lane& lane = lanes_[extenders];
  lane.holder = gang;
  lane.had_turn = false;
  for (Consultation& question : questions) {
    question.gang = gang;
    question.round = session.round;
    plan.consultations.push_back(std::move(question));
  }
}

bool Consultations::prepare(const Workbench& bench, Roster& roster, Plan& plan, std::optional<Wait>& error) {
  const ExtenderSet extenders = advisers(bench, roster.ready);
  if (extenders == 0 || roster.blocked) return true;
  Session& session = sessions_[roster.gang->id];
  if (session.unanswered > 0) return false;
  static const auto kNoNode = std::make_shared<const Advice>();
  // Members that came meanwhile wait for the next round, or a gang that keeps growing would never start.
  auto has_advice = [](const Member& member) { return member.pod->advice != nullptr; };
  if (session.fresh &&
      std::ranges::count_if(roster.ready, has_advice) >= std::max<int64_t>(roster.missing, 1)) {
    for (const Member& member : roster.ready) {
      if (!has_advice(member) && advisers(bench, {&member, 1}) != 0) member.pod->advice = kNoNode;
    }
  }
  if (have_advised(bench, roster, roster.ready)) {
    if (!session.error.empty()) error = Wait{Wait::Reason::kInvalidRequest, roster.about_gang(session.error)};
    return !error;
  }
  session.fresh = false;
  auto has_nodes = [&](const Member& member) {
    const Ranking& ranking = bench.chooser.ranking(member);
    return ranking.fits(ranking.best()) || bench.chooser.any_node_held(member);
  };
  const bool worth_asking = std::ranges::any_of(roster.ready, has_nodes);
  if (worth_asking && bench.now < session.rests_until) {
    roster.wake_at(session.rests_until);
    return false;
  }
  if (worth_asking && !may_ask(extenders, roster)) {
    keep_outdated(session, *roster.gang);
    return false;
  }

  begin(session, roster);
  std::vector<Consultation> questions =
      worth_asking ? questions_about_nodes(bench, roster) : std::vector<Consultation>();
  for (const Member& member : roster.ready)
    member.pod->advice = advisers(bench, {&member, 1}) != 0 ? kNoNode : nullptr;
  session.filtered = !questions.empty();
  if (session.filtered) ask(extenders, roster.gang->id, std::move(questions), plan);
  return !session.filtered;
}

bool Consultations::approve(const Workbench& bench, const Roster& roster, const Clearance& clearance,
                            Plan& plan, std::string& objection) {
  const ExtenderSet extenders = advisers(bench, roster.ready);
  if (extenders == 0 || clearance.victims.empty()) return true;
  Session& session = sessions_[roster.gang->id];
  if (!session.fresh) begin(session, roster);
  if (session.unanswered > 0 || !session.error.empty()) return false;

  std::vector<Consultation> questions;
  for (const Seat& seat : clearance.seats) {
    Consultation question = question_about_victims(bench, seat, clearance);
    const Vetted& vetted = session.vetted[seat.pod->ref.uid];
    auto is_vetted = [&](const PodRef& victim) { return std::ranges::contains(vetted.victims, victim); };
    const bool accepted = question.victims.empty() && seat.pod->advice != nullptr &&
                          seat.pod->advice->accepted.contains(seat.node->name);
    if (question.extenders != 0 && !accepted &&
        (vetted.node != seat.node->name || !std::ranges::all_of(question.victims, is_vetted)))
      questions.push_back(std::move(question));
  }
  if (questions.empty()) return true;
  if (++session.vettings > bench.cluster.nodes().count() + kSpareVettings) {
    session.error = "Its victims kept changing while the extenders were asked.";
    objection = " " + session.error;
  } else if (bench.now >= session.rests_until && may_ask(extenders, roster)) {
    // A node that they refuse is not found again, so what is asked can count as approved.
    for (const Consultation& question : questions)
      session.vetted[question.pod.uid] = {question.nodes->front(), question.victims};
    ask(extenders, roster.gang->id, std::move(questions), plan);
  }
  return false;
}

void Consultations::conclude(const Workbench& bench, Roster& roster) {
  const auto found = sessions_.empty() ? sessions_.end() : sessions_.find(roster.gang->id);
  if (found == sessions_.end() || found->second.unanswered > 0) return;
  Session& session = found->second;
  bool any_waits = false;
  bool refused = !session.error.empty();
  for (Pod* pod : roster.gang->members) {
    // A pod that its queue holds back is asked about only for its victims, so nothing else ends old vetoes.
    if (!pod->waiting() || (!session.fresh && bench.now >= session.rests_until)) pod->advice = nullptr;
    any_waits = any_waits || pod->waiting();
    refused = refused || (pod->advice != nullptr && !pod->advice->rejected.empty());
  }
  if (!any_waits) return sessions_.erase(found);
  if (!std::exchange(session.fresh, false)) return;
  if (session.vettings == 0) session.outdated.clear();  // No question is left to replace it.
  if (session.filtered || refused) {
    // It also heard of no room that came free while it was asked about.
    const absl::Duration pause = absl::Seconds(1 << std::min(session.failures++, kMostDoublings));
    session.rests_until = bench.now + std::min(pause, kLongestRest);
    roster.wake_at(bench.now + pause);
  } else if (session.vettings > 0 && bench.now < session.rests_until) {
    roster.wake_at(session.rests_until);
  }
}

}  // namespace muster
