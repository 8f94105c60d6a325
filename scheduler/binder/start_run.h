// The life of one Start: a sequence of phases, each of which every member finishes before the next begins.
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "framework/plan.h"
#include "scheduler/binder/bind_call.h"

namespace muster::binder {

class StartRun {
 public:
  enum class Phase {
    kPreflight,  // Dry runs, so that a webhook or a member just deleted stops the gang while it is whole.
    kBind,
  };

  // What a run needs from its owner, who outlives it.
  struct Context {
    kube::Transport& transport;
    kube::Clock& clock;
    std::function<void()> on_change;  // advance() has work to do.
    std::function<void(const Placement&, Outcome)> on_outcome;
  };

  StartRun(const Context& context, Start start, Phase first);

  // Reports the calls that have ended, and enters the next phase if this one is over.
  void advance();
  // Whether send_next() has a request to start.
  bool wants_slot() const;
  // Returns whether that request repeats one that failed.
  bool send_next();

  bool done() const { return unsent_.empty() && calls_.empty(); }
  bool repair() const { return repair_; }
  // Whether stopping now could leave the gang half-bound.
  bool begun() const;
  int slots() const;
  int outstanding() const { return static_cast<int>(unsent_.size() + calls_.size() + passed_.size()); }

 private:
  void refuse_malformed();
  void settle(const Placement& placement, Outcome outcome);
  void withdraw_rest();

  const Context& context_;
  bool repair_;
  Phase phase_;
  // A member with no Outcome is in one of these three.
  std::deque<Placement> unsent_;
  std::list<BindCall> calls_;
  std::deque<Placement> passed_;  // Through this phase, and waiting for the others.
  bool any_bound_ = false;
  std::optional<std::string> failure_;  // Why the rest are withdrawn.
};

}  // namespace muster::binder
