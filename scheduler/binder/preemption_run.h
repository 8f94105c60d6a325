// The life of one Preemption: its pods are nominated, its evictions are tried as dry runs, and only then
// are they made. The first refusal stops whatever is not yet sent.
#pragma once

#include <functional>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "framework/plan.h"
#include "scheduler/binder/replies.h"
#include "scheduler/kube/clock.h"

namespace muster::binder {

class PreemptionRun {
 public:
  // Runs once for each Eviction, never inside the constructor or cancel_for(). It may not destroy the run.
  using OnOutcome = std::function<void(const Eviction&, Outcome)>;

  PreemptionRun(kube::Transport& transport, kube::Clock& clock, Preemption preemption, OnOutcome on_outcome);
  PreemptionRun(const PreemptionRun&) = delete;

  // The pod has found room, or no longer waits. If this run is for it and has evicted nobody yet, it never
  // will.
  void cancel_for(const PodRef& pod);
  bool done() const { return phase_ == Phase::kDone; }

 private:
  enum class Phase { kNominate, kDryRun, kEvict, kDone };
  enum class Step { kNominate, kEvict, kMark, kDelete };

  // The requests for one pod in one phase.
  struct Call {
    size_t index;
    Step step;
    int failures = 0;
    bool may_land = false;
    kube::Handle pending;
  };
  using CallRef = std::list<Call>::iterator;

  void advance();
  kube::Request request_for(const Call& call) const;
  void send(CallRef call);
  void on_reply(CallRef call, const Result& result);
  void on_failure(CallRef call, const Result& result);
  void settle(size_t eviction, Outcome outcome);
  Step first_step() const;

  kube::Transport& transport_;
  kube::Clock& clock_;
  const Preemption preemption_;
  OnOutcome on_outcome_;

  Phase phase_ = Phase::kNominate;
  size_t next_ = 0;  // The first pod of this phase that has had no call.
  std::list<Call> calls_;
  std::vector<bool> settled_;  // By eviction.
  bool may_use_eviction_api_ = true;
  bool stopped_ = false;
  bool unwanted_ = false;
  int may_have_landed_ = 0;  // Of the evictions sent in earnest.
};

}  // namespace muster::binder
