#include "scheduler/explain/explanation.h"

#include <algorithm>
#include <map>

#include <absl/strings/str_cat.h>

#include "scheduler/explain/diagnosis.h"
#include "scheduler/explain/remedies.h"

namespace muster::explain {
namespace {

constexpr size_t kNamedAhead = 5;

class Inquest {
 public:
  Inquest(Facts& facts, const Inquiry& inquiry)
      : facts_(facts), inquiry_(inquiry), sandbox_(facts, inquiry.make_profiles, inquiry.out_of_time) {}

  Explanation run() && {
    const PodInfo& pod = facts_.pod();
    result_ = {.pod = pod.ref,
               .gang = pod.gang_name,
               .other_gangs = facts_.other_gangs,
               .node = pod.bound_node,
               .planned = facts_.planned,
               .age = facts_.now - pod.created};
    using enum Explanation::State;
    result_.state = pod.phase != PodInfo::Phase::kLive || pod.terminating ? kEnded
                    : pod.bound_node.empty()                              ? kWaiting
                                                                          : kBound;
    // Nothing may move while the gang and its queue are counted, or a bound pod is scored.
    Variation frozen = sandbox_.unchanged();
    for (PodInfo& member : frozen.members) member.invalid = "frozen";
    sandbox_.attempt(frozen, Sandbox::Company::kAlone,
                     [&](const Workbench& bench, const Trial&) { count(bench); });
    if (result_.state != kWaiting) return std::move(result_);

    result_.wait = pod.revision.condition;
    const Trial as_it_is = sandbox_.attempt(sandbox_.unchanged(), Sandbox::Company::kWithRivals,
                                            std::bind_front(&Inquest::examine, this));
    if (as_it_is.starts) {
      if (!facts_.refused) result_.state = kStarting;
      return std::move(result_);
    }
    find_budgets();
    find_remedies(sandbox_, candidates_, result_);
    return std::move(result_);
  }

 private:
  bool may_see(const Name& ns) const { return inquiry_.sees_all_namespaces || ns == result_.pod.ns; }

  void count(const Workbench& bench) {
    Pod& pod = *bench.cluster.find_pod(result_.pod.uid);
    if (pod.gang != nullptr) result_.members = take_census(*pod.gang);
    if (result_.state == Explanation::State::kBound && pod.gang != nullptr)
      result_.scores = score_nodes(bench, pod);
  }

  void examine(const Workbench& bench, const Trial& trial) {
    list_ahead(bench.cluster, trial.ahead);
    if (trial.starts) return;
    Transaction transaction(bench.cluster);
    const Member stuck = place_what_fits(bench, transaction, *bench.cluster.find_pod(result_.pod.uid));
    std::vector<const Node*> nearest;
    result_.diagnosis = diagnose(bench, stuck, nearest);
    transaction.roll_back();

    const Scene scene{bench, facts_, stuck, nearest};
    candidates_.admission = admission_adjustments(scene);
    auto each_alone = [&](std::vector<Bundle> bundles) {
      for (Bundle& bundle : bundles) candidates_.alternatives.push_back({std::move(bundle)});
    };
    each_alone(access_adjustments(scene));
    candidates_.alternatives.push_back(capacity_adjustments(scene));
    each_alone(entitlement_adjustments(scene));
    each_alone(concession_adjustments(scene));
  }

  void list_ahead(const Cluster& cluster, const std::vector<std::string>& uids) {
    for (const std::string& uid : uids) {
      const Pod* pod = cluster.find_pod(uid);
      if (pod == nullptr || pod->futile) continue;
      auto entry = std::ranges::find(result_.ahead, pod->queue->name, &GangsAhead::queue);
      if (entry == result_.ahead.end()) entry = result_.ahead.emplace(entry, pod->queue->name);
      ++entry->count;
      if (!may_see(pod->ref.ns) || entry->names.size() == kNamedAhead) continue;
      entry->names.push_back(absl::StrCat(pod->ref.ns == result_.pod.ns ? "" : pod->ref.ns.str() + "/",
                                          pod->gang_name.empty() ? pod->ref.name : pod->gang_name.str()));
    }
  }

  // Those that would refuse the evictions that the gang would make if there were no budgets.
  void find_budgets() {
    if (!facts_.budgets || facts_.budgets->empty()) return;
    Variation unprotected = with_all(sandbox_, candidates_.admission);
    unprotected.budgets->clear();
    const Trial trial = sandbox_.attempt(unprotected, Sandbox::Company::kWithRivals);
    std::map<size_t, BudgetInTheWay> touched;  // By index in the Facts.
    for (const PodInfo& victim : trial.starts ? trial.victims : std::vector<PodInfo>()) {
      bool covered = false;
      for (const auto& [index, budget] : std::views::enumerate(*facts_.budgets)) {
        if (budget.ns != victim.ref.ns || !budget.selector || !budget.selector->matches(victim.labels))
          continue;
        BudgetInTheWay& entry = touched[index];
        entry.node = victim.bound_node;
        entry.allows = std::max(budget.allowed, 0);
        ++entry.needed;
        entry.overlaps = std::exchange(covered, true) || entry.overlaps;
      }
    }
    Bundle bundle;
    for (auto& [index, entry] : touched) {
      if (entry.needed <= entry.allows && !entry.overlaps) continue;
      if (const BudgetInfo& budget = (*facts_.budgets)[index]; may_see(budget.ns)) {
        entry.ns = budget.ns;
        entry.name = budget.name;
      }
      result_.budgets.push_back(entry);
      bundle.push_back(loosen(index, entry));
    }
    if (!bundle.empty())
      candidates_.alternatives.insert(candidates_.alternatives.begin(), {std::move(bundle)});
  }

  static Adjustment loosen(size_t index, const BudgetInTheWay& entry) {
    const std::string object = entry.name.empty() ? "" : absl::StrCat(entry.ns, "/", entry.name);
    const std::string which = entry.name.empty()
                                  ? absl::StrCat("the disruption budget of a pod on ", entry.node)
                                  : absl::StrCat("disruption budget ", object);
    auto apply = [=](Variation& variation, int64_t amount) {
      BudgetInfo& budget = (*variation.budgets)[index];
      if (entry.overlaps) {
        budget.selector.reset();
        return Step{"deleteBudget", object, entry.node.str(), "",
                    absl::StrCat("delete ", which, ", which overlaps another")};
      }
      budget.allowed = entry.allows + static_cast<int>(amount);
      return Step{"budget", object, entry.node.str(), absl::StrCat(budget.allowed),
                  absl::StrCat("let ", which, " allow ", budget.allowed, " eviction",
                               budget.allowed == 1 ? "" : "s")};
    };
    return {apply, entry.overlaps ? 1 : entry.needed - entry.allows};
  }

  const Facts& facts_;
  const Inquiry& inquiry_;
  Sandbox sandbox_;
  Candidates candidates_;
  Explanation result_;
};

}  // namespace

Explanation explain(Facts facts, const Inquiry& inquiry) {
  std::vector<QueueRow> queues = std::move(facts.queues);
  Explanation explanation = Inquest(facts, inquiry).run();
  explanation.queues = std::move(queues);
  return explanation;
}

}  // namespace muster::explain
