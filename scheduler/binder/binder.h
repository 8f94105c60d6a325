// Carries out Plans: binds pods gang by gang, and writes the statuses and Events that explain the rest.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "framework/plan.h"
#include "scheduler/binder/delegation.h"
#include "scheduler/binder/gpu_step.h"
#include "scheduler/kube/clock.h"
#include "scheduler/kube/transport.h"

namespace muster {

struct BinderOptions {
  std::string controller = "muster";  // An Event's reportingController: the scheduler's name.
  std::string identity = "muster";    // An Event's reportingInstance: this process.
  int max_in_flight = 32;             // Requests for binds. Statuses and Events add a few.
  binder::IdentifyGpu identify_gpu;   // Needed only for Placements that have `keeps_gpus`.
  binder::Delegate delegate;          // Likewise for `bound_by`.
};

struct BinderStats {
  // Totals since the Binder was made.
  uint64_t bound = 0;
  uint64_t retries = 0;  // Requests for binds that had to be repeated.
  uint64_t statuses_written = 0;
  uint64_t events_written = 0;
  uint64_t events_dropped = 0;

  // At this moment.
  int outstanding = 0;  // Placements that have no Outcome yet.
  int in_flight = 0;    // Requests for binds.
  int statuses_queued = 0;
};

// Lives on the clock's thread. Destroying it stops all sending at once, as a deposed leader must.
class Binder {
 public:
  // `on_outcome` never runs inside submit() or drain(). It may call them, but may not destroy the Binder.
  Binder(kube::Transport& transport, kube::Clock& clock, const BinderOptions& options,
         std::function<void(Outcome)> on_outcome);
  ~Binder();

  void submit(Plan plan);

  // Finishes the repairs and every Start that has sent a real bind, then runs `done`, which may destroy
  // the Binder. Other Starts, later Plans, statuses and Events are dropped, with no Outcome. This
  // lasts as long as the server is away, so the caller sets its own deadline.
  void drain(kube::Callback done);

  BinderStats stats() const;

 private:
  class Dispatcher;
  std::unique_ptr<Dispatcher> dispatcher_;
};

}  // namespace muster
