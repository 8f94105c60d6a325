// What a gang does with its turn: start, grow by a member, clear room by evicting, or say why it waits.
#pragma once

#include <memory>

#include "framework/plan.h"
#include "framework/transaction.h"
#include "scheduler/cycle/dispatch.h"
#include "scheduler/cycle/preemption.h"
#include "scheduler/cycle/roster.h"

namespace muster {

// Adds a Report to the plan, unless the pod has been told this already.
void report(const Cluster& cluster, Pod& pod, std::shared_ptr<const Wait> wait, Plan& plan, Topics& read);

class Turns {
 public:
  Turns(const Workbench& bench, Dispatch& dispatch, Plan& plan)
      : bench_(bench), dispatch_(dispatch), plan_(plan) {}

  // A gang's first turn in a cycle. After either call, `ready` has the members still to be tried.
  Roster open(const Gang& gang);
  // Places the next member above the minimum that fits.
  void grow(Roster& roster);

 private:
  // Null if the gang has reached its minimum, or has no member that could help.
  std::optional<Wait> start(Transaction& transaction, Roster& roster);
  // Ends other gangs' holds, and starts if their room is free already.
  std::optional<Wait> take_over(Transaction& transaction, Roster& roster, std::span<Pod* const> displaced);
  void hold(Transaction& transaction, const Clearance& clearance);
  void launch(Transaction& transaction, Roster& roster);
  void turn_down(Pod& pod, const std::shared_ptr<const Wait>& wait, Roster& roster);
  void count_attempt(Pod& pod, bool placed) const;

  const Workbench& bench_;
  Dispatch& dispatch_;
  Plan& plan_;
  DeadEnds dead_ends_;
};

}  // namespace muster
