// An Engine of its own, filled from Facts, in which a change is tried and taken back. A try costs the pods
// that wait, and a pass over all pods only if it changes the Policy.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "scheduler/explain/facts.h"

namespace muster::explain {

// The world of one try. It starts out as the Facts have it.
struct Variation {
  Policy policy;
  std::optional<std::vector<BudgetInfo>> budgets;
  std::vector<PodInfo> members;
  std::vector<Change> changes;    // To any other objects.
  std::vector<Change> undoing;    // Applied in reverse.
  bool refuses_evictions = true;  // Those that the API server has refused of late.
};

struct Trial {
  bool starts = false;
  std::vector<PodInfo> victims;    // Evicted for the gang.
  std::vector<std::string> ahead;  // The UID of a member of each gang that had its turn before it.
};

class Sandbox {
 public:
  using MakeProfiles = std::function<Profiles()>;
  // Sees the cluster as a try has left it.
  using Inspector = std::function<void(const Workbench&, const Trial&)>;
  enum class Company { kAlone, kWithRivals };

  // Takes the objects and the settled pods out of `facts`, which must outlive it.
  Sandbox(Facts& facts, MakeProfiles make_profiles, std::function<bool()> out_of_time);

  const Facts& facts() const { return facts_; }
  Variation unchanged() const { return {facts_.policy, facts_.budgets, facts_.members}; }
  // Once this is true, a try is cut short and proves nothing.
  bool out_of_time() const { return out_of_time_(); }
  Trial attempt(const Variation& variation, Company company, const Inspector& inspect = {});

 private:
  struct TurnOrder final : Observer {
    void attempted(const Pod& pod, bool placed) override;

    const Gang* asked = nullptr;  // Null once it has had its turn.
    absl::flat_hash_set<GangId> seen;
    std::vector<std::string> ahead;
  };

  // Runs cycles until nothing changes. Victims leave at once, and are added to `evicted`.
  void settle(Trial& trial, std::vector<PodInfo>& evicted);
  bool has_started(const Variation& variation) const;

  const Facts& facts_;
  MakeProfiles make_profiles_;
  std::function<bool()> out_of_time_;
  TurnOrder order_;
  Engine engine_;
  bool elastic_ = false;  // The gang has its minimum without the member in question.
};

}  // namespace muster::explain
