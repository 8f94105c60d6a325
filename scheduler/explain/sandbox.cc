#include "scheduler/explain/sandbox.h"

#include <algorithm>
#include <map>
#include <ranges>

namespace muster::explain {

void Sandbox::TurnOrder::attempted(const Pod& pod, bool /*placed*/) {
  if (pod.gang == asked) asked = nullptr;
  if (asked != nullptr && seen.insert(pod.gang->id).second) ahead.push_back(pod.ref.uid);
}

Sandbox::Sandbox(Facts& facts, MakeProfiles make_profiles, std::function<bool()> out_of_time)
    : facts_(facts),
      make_profiles_(std::move(make_profiles)),
      out_of_time_(std::move(out_of_time)),
      engine_(facts.policy, make_profiles_(), {.max_outstanding = SIZE_MAX, .observer = &order_}) {
  for (Change& change : std::exchange(facts.objects, {})) engine_.apply(std::move(change));
  engine_.apply(Replace<PodInfo>{std::exchange(facts.settled, {})});
  engine_.restore(facts.recent_use);
  engine_.adopt(facts.demand);
  // No extender is asked here, so a node is open to a pod unless one has rejected it.
  std::map<std::shared_ptr<const Advice>, std::shared_ptr<const Advice>> lenient;
  for (auto& [uid, advice] : facts.advice) {
    std::shared_ptr<const Advice>& copy = lenient[advice];
    if (copy == nullptr) copy = std::make_shared<Advice>(advice->accepted, advice->rejected, false);
    advice = copy;
  }
}

Trial Sandbox::attempt(const Variation& variation, Company company, const Inspector& inspect) {
  const Cluster& cluster = engine_.cluster();
  if (variation.policy != cluster.policy()) engine_.configure(variation.policy, make_profiles_());
  if (variation.budgets) {
    // The first list makes budgets forget the evictions of the last try.
    engine_.apply(Replace<BudgetInfo>{});
    engine_.apply(Replace<BudgetInfo>{*variation.budgets});
  }
  for (const Change& change : variation.changes) engine_.apply(change);
  const std::array<std::span<const PodInfo>, 2> arrivals = {
      variation.members,
      std::span(facts_.rivals).first(company == Company::kWithRivals ? facts_.rivals.size() : 0)};
  for (const PodInfo& pod : arrivals | std::views::join) engine_.apply(Set<PodInfo>{pod});
  for (const auto& [uid, since] : facts_.short_since) {
    if (const Pod* pod = cluster.find_pod(uid)) pod->gang->short_since = since;
  }

  for (const auto& [uid, until] : facts_.spared_until) {
    if (Pod* pod = cluster.find_pod(uid))
      pod->spared_until = variation.refuses_evictions ? until : absl::InfinitePast();
  }
  for (const auto& [uid, advice] : facts_.advice) {
    if (Pod* pod = cluster.find_pod(uid)) pod->advice = advice;
  }

  order_.asked = cluster.find_pod(facts_.pod().ref.uid)->gang;
  order_.seen.clear();
  elastic_ = order_.asked != nullptr && take_census(*order_.asked).missing() == 0;
  Trial trial;
  std::vector<PodInfo> evicted;
  settle(trial, evicted);
  trial.starts = has_started(variation);
  trial.ahead = std::exchange(order_.ahead, {});
  if (order_.asked != nullptr) trial.ahead.clear();  // It had no turn.
  order_.asked = nullptr;
  if (inspect) inspect(engine_.workbench(facts_.now), trial);

  // This also gives up the room that is held for pods that were moved.
  for (const PodInfo& pod : evicted) engine_.settle({pod.ref, Outcome::Kind::kEvictionWithdrawn}, facts_.now);
  for (PodInfo& pod : evicted) engine_.apply(Set<PodInfo>{std::move(pod)});
  for (const PodInfo& pod : arrivals | std::views::join) engine_.apply(Remove<PodInfo>{{.ref = pod.ref}});
  for (const Change& change : variation.undoing | std::views::reverse) engine_.apply(change);
  return trial;
}

void Sandbox::settle(Trial& trial, std::vector<PodInfo>& evicted) {
  const Cluster& cluster = engine_.cluster();
  auto gang_of = [&](const PodRef& ref) {
    const Pod* pod = cluster.find_pod(ref.uid);
    return pod != nullptr ? pod->gang : nullptr;
  };
  while (engine_.due() <= facts_.now && !out_of_time()) {
    const Plan plan = engine_.run(facts_.now);
    for (const Start& start : plan.starts) {
      for (const Placement& placement : start.placements) engine_.settle({placement.pod}, facts_.now);
    }
    for (const Preemption& preemption : plan.preemptions) {
      const bool for_asked = gang_of(preemption.nominations.front().pod) == gang_of(facts_.pod().ref);
      for (const Eviction& eviction : preemption.evictions) {
        evicted.push_back(*cluster.find_pod(eviction.pod.uid));
        if (for_asked) trial.victims.push_back(evicted.back());
        const std::vector<Pod*>& neighbours = cluster.find_pod(eviction.pod.uid)->node->pods;
        engine_.apply(Remove<PodInfo>{{.ref = eviction.pod}});
        // A reservation pod goes with its last sharer.
        for (const Pod* pod : std::vector(neighbours)) {
          if (!pod->abandoned) continue;
          evicted.push_back(*pod);
          engine_.apply(Remove<PodInfo>{{.ref = pod->ref}});
        }
      }
    }
  }
}

bool Sandbox::has_started(const Variation& variation) const {
  auto is_planned = [&](const PodInfo& member) {
    const Pod* pod = engine_.cluster().find_pod(member.ref.uid);
    return pod != nullptr && pod->planned();
  };
  return elastic_ ? is_planned(facts_.pod()) : std::ranges::any_of(variation.members, is_planned);
}

}  // namespace muster::explain
