// The life of one Start: a sequence of phases, each of which every member finishes before the next begins.
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "framework/plan.h"
#include "scheduler/binder/bind_call.h"
#include "scheduler/binder/gpu_step.h"
#include "scheduler/binder/preparation.h"

namespace muster::binder {

struct ClaimDesk;

using RecallsByUid = std::map<std::string, std::string>;  // Each with its message.

class StartRun {
 public:
  enum class Phase {
    kPreflight,  // Dry runs, so that a webhook or a member just deleted stops the gang while it is whole.
    kVolumes,
    kGpus,
    kClaims,  // After those two, which take long and can fail, so that devices are not held meanwhile.
    kBind,
  };

  // What a run needs from its owner, who outlives it. After `on_change`, advance() has work to do.
  struct Context : BindCall::Context {
    kube::Transport& side_transport;  // For what takes no slot, and so must limit itself.
    ClaimDesk& claims;
    IdentifyGpu identify_gpu;
    std::function<void(const Placement&, Outcome)> on_outcome;
  };

  StartRun(const Context& context, Start start, bool preflight);

  // Reports the calls that have ended, and enters the next phase if this one is over.
  void advance();
  // Sends no more Bindings for those of its members. Unless it has begun, it withdraws the rest too.
  void recall(const RecallsByUid& recalls);
  // Whether send_next() has a request to start.
  bool wants_slot() const;
  // Returns whether that request repeats one that failed.
  bool send_next();

  bool done() const { return outstanding() == 0; }
  // Whether it waits for a provisioner or a kubelet, which can take minutes.
  bool waits_for_others() const { return phase_ == Phase::kVolumes || phase_ == Phase::kGpus; }
  bool repair() const { return repair_; }
  // Whether stopping now could leave the gang half-bound.
  bool begun() const;
  int slots() const;
  int outstanding() const { return static_cast<int>(unsent_.size() + calls_.size() + passed_.size()); }

 private:
  void refuse_malformed();
  void enter(Phase phase);
  void finish_preparation();
  void settle(const Placement& placement, Outcome outcome);
  void drop_recalled();
  void withdraw_rest();

  const Context& context_;
  bool repair_;
  Phase phase_ = Phase::kPreflight;
  // A member with no Outcome is in one of these three.
  std::deque<Placement> unsent_;
  std::list<BindCall> calls_;
  std::deque<Placement> passed_;  // Through this phase, and waiting for the others.
  std::unique_ptr<Preparation> preparation_;
  std::optional<std::optional<Preparation::Failure>> prepared_;  // Set once that is done.
  RecallsByUid recalled_;
  bool any_bound_ = false;
  std::optional<std::string> failure_;  // Why the rest are withdrawn.
};

}  // namespace muster::binder
