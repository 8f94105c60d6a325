// A copy of what an Engine knows, from which another thread can answer one question about it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "scheduler/cycle/engine.h"
#include "scheduler/explain/overview.h"

namespace muster::explain {

struct Subject {
  Name ns;
  std::string kind;  // `pod`, `gang` or an owner's, as kubectl would take it. Empty for any.
  std::string name;
};

// A pod that is planned counts as bound, and one whose eviction is decided as terminating. Pods on nodes that
// are on their way out are left out, since no answer should turn on them.
struct Facts {
  absl::Time now;
  Policy policy;  // With the queues that other schedulers' objects declare.
  std::vector<Change> objects;
  std::optional<std::vector<BudgetInfo>> budgets;  // Null if they cannot be read.
  RecentUse recent_use;
  Demand demand;
  std::vector<QueueRow> queues;                                  // From the top down to the gang's own.
  std::vector<std::pair<std::string, absl::Time>> short_since;   // Of gangs, each by the UID of a member.
  std::vector<std::pair<std::string, absl::Time>> spared_until;  // Of pods whose eviction was refused.
  std::vector<std::pair<std::string, std::shared_ptr<const Advice>>>
      advice;  // The last that pods were given.

  std::vector<PodInfo> members;  // Of the gang in question, by age.
  size_t asked = 0;              // The member in question.
  int other_gangs = 0;           // That the subject stands for too.
  bool planned = false;          // The member in question has a node, and no binding has been seen.
  bool refused = false;          // A binding was refused, or an extender failed.
  std::vector<PodInfo> rivals;   // The other pods that wait.
  std::vector<PodInfo> settled;  // All the rest.

  const PodInfo& pod() const { return members[asked]; }
};

// It costs a copy of every pod. kNotFound if the subject stands for none.
absl::StatusOr<Facts> gather(const Engine& engine, const Subject& subject, absl::Time now);

}  // namespace muster::explain
