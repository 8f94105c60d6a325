#include "scheduler/binder/binder.h"

#include <algorithm>
#include <deque>
#include <list>
#include <utility>
#include <vector>

#include <absl/log/log.h>

#include "scheduler/binder/claim_step.h"
#include "scheduler/binder/event_writer.h"
#include "scheduler/binder/preemption_run.h"
#include "scheduler/binder/start_run.h"
#include "scheduler/binder/status_writer.h"
#include "scheduler/kube/limited_transport.h"

namespace muster {
namespace {

using binder::StartRun;

// Dry runs double the requests, so they are left out from when this many placements wait their turn until
// none does, unless a binding was refused lately.
constexpr int kLongBacklog = 256;
constexpr absl::Duration kRefusalMemory = absl::Minutes(5);

// Requests in flight for volumes, claims and evictions.
constexpr int kSideRequests = 16;

// Statuses and Events in flight.
constexpr int kWritesBesideBinds = 1;
constexpr int kWritesAlone = 16;

}  // namespace

// Shares the slots among Starts, statuses and Events. Replies and timers only change their own call's
// state and ask for a step(), so nothing is destroyed or re-entered under its own feet.
class Binder::Dispatcher {
 public:
  Dispatcher(kube::Transport& transport, kube::Clock& clock, const BinderOptions& options,
             std::function<void(Outcome)> on_outcome)
      : clock_(clock),
        max_in_flight_(std::max(options.max_in_flight, 1)),
        on_outcome_(std::move(on_outcome)),
        side_transport_(transport, kSideRequests),
        claims_{side_transport_, clock},
        releaser_(claims_),
        context_{
            {transport, clock, options.delegate, turnstile_, [this] { wake(); }},
            side_transport_,
            claims_,
            options.identify_gpu,
            [this](const Placement& placement, Outcome outcome) { record(placement, std::move(outcome)); }},
        events_(transport, clock, options.controller, options.identity, context_.on_change),
        statuses_(transport, clock, events_, context_.on_change) {}

  // A call that is destroyed passes its turn on, and the next must not ask for a step.
  ~Dispatcher() { awake_ = true; }

  void submit(Plan plan) {
    if (draining_) {
      withdraw(plan.recalls);
      return wake();
    }
    for (Report& report : plan.reports) statuses_.report(std::move(report));
    for (const ClaimRelease& release : plan.claim_releases) releaser_.release(release);
    for (const Recall& recall : plan.recalls) {
      for (binder::PreemptionRun& run : preemptions_) run.cancel_for(recall.pod);
    }
    for (Preemption& preemption : plan.preemptions) {
      preemptions_.emplace_back(
          side_transport_, clock_, std::move(preemption),
          [this](const Eviction& eviction, Outcome outcome) { record(eviction, std::move(outcome)); });
    }
    for (Start& start : plan.starts) {
      for (const Placement& placement : start.placements) {
        statuses_.cancel(placement.pod);
        releaser_.cancel(placement.pod);
        for (binder::PreemptionRun& run : preemptions_) run.cancel_for(placement.pod);
      }
      backlog_ += std::ssize(start.placements);
      (start.repair ? repairs_ : starts_).push_back(std::move(start));
    }
    withdraw(plan.recalls);
    wake();
  }

  void drain(kube::Callback done) {
    draining_ = true;
    on_drained_.push_back(std::move(done));
    for (const Start& start : std::exchange(starts_, {})) backlog_ -= std::ssize(start.placements);
    wake();
  }

  BinderStats stats() const {
    BinderStats stats = totals_;
    stats.statuses_written = statuses_.written();
    stats.statuses_queued = statuses_.queued();
    stats.events_written = events_.written();
    stats.events_dropped = events_.dropped();
    stats.in_flight = slots_taken();
    stats.outstanding = backlog_;
    for (const StartRun& run : runs_) stats.outstanding += run.outstanding();
    return stats;
  }

 private:
  void wake() {
    if (std::exchange(awake_, true)) return;
    wake_ = clock_.after(absl::ZeroDuration(), [this] { step(); });
  }

  void withdraw(const std::vector<Recall>& recalls) {
    if (recalls.empty()) return;
    binder::RecallsByUid by_uid;
    for (const Recall& recall : recalls) by_uid[recall.pod.uid] = recall.message;
    auto is_recalled = [&](const Placement& placement) { return by_uid.contains(placement.pod.uid); };
    // A run that has sent nothing withdraws all of its members.
    for (std::deque<Start>* queue : {&repairs_, &starts_}) {
      for (Start& start : std::exchange(*queue, {})) {
        if (std::ranges::none_of(start.placements, is_recalled)) {
          queue->push_back(std::move(start));
          continue;
        }
        backlog_ -= std::ssize(start.placements);
        runs_.emplace_back(context_, std::move(start), /*preflight=*/true);
      }
    }
    for (StartRun& run : runs_) run.recall(by_uid);
  }

  void step() {
    awake_ = false;
    for (StartRun& run : runs_) run.advance();
    if (draining_)
      runs_.remove_if(
          [](const StartRun& run) { return (!run.repair() || run.waits_for_others()) && !run.begun(); });
    // The next leader finishes a Preemption from its nominations.
    preemptions_.remove_if([&](const binder::PreemptionRun& run) { return run.done() || draining_; });
    send_binds();
    runs_.remove_if([](const StartRun& run) { return run.done(); });
    if (!draining_) send_writes();
    for (Outcome& outcome : std::exchange(outcomes_, {})) on_outcome_(std::move(outcome));
    if (draining_ && runs_.empty() && repairs_.empty()) {
      for (kube::Callback& done : std::exchange(on_drained_, {})) done();  // May destroy this.
    }
  }

  int slots_taken() const {
    int taken = 0;
    for (const StartRun& run : runs_) taken += run.slots();
    return taken;
  }

  void send_binds() {
    for (int taken = slots_taken(); taken < max_in_flight_;) {
      StartRun* run = most_urgent_run();
      if (!repairs_.empty() && (run == nullptr || !run->repair())) {
        admit(repairs_);
      } else if (run != nullptr) {
        const int before = run->slots();
        if (run->send_next()) ++totals_.retries;
        taken += run->slots() - before;
      } else if (!starts_.empty()) {
        admit(starts_);
      } else {
        return;
      }
    }
  }

  // Repairs, then gangs that are half-bound by now, then the oldest.
  StartRun* most_urgent_run() {
    const auto urgency = [](const StartRun& run) { return run.repair() ? 2 : int{run.begun()}; };
    StartRun* best = nullptr;
    for (StartRun& run : runs_) {
      if (run.wants_slot() && (best == nullptr || urgency(run) > urgency(*best))) best = &run;
    }
    return best;
  }

  void admit(std::deque<Start>& queue) {
    Start start = std::move(queue.front());
    queue.pop_front();
    backlog_ -= std::ssize(start.placements);
    in_burst_ = in_burst_ || backlog_ >= kLongBacklog;
    const bool hurry = in_burst_ && clock_.elapsed() - last_refusal_ > kRefusalMemory;
    if (backlog_ == 0) in_burst_ = false;
    const bool preflight = start.placements.size() > 1 && !start.repair && !hurry;
    runs_.emplace_back(context_, std::move(start), preflight);
  }

  void send_writes() {
    // Any bind that is queued has found every slot taken.
    const int taken = slots_taken();
    const int limit = taken > 0 ? kWritesBesideBinds : kWritesAlone;
    while (statuses_.in_flight() + events_.in_flight() < limit) {
      if (statuses_.send_next()) continue;
      const bool events_yield = taken >= max_in_flight_ && !events_.is_pressing();
      if (events_yield || !events_.send_next()) return;
    }
  }

  void record(const Placement& placement, Outcome outcome) {
    switch (outcome.kind) {
      case Outcome::Kind::kBound:
        ++totals_.bound;
        VLOG(1) << "Bound " << binder::full_name(placement.pod) << " to " << placement.node;
        events_.scheduled(placement);
        break;
      case Outcome::Kind::kOvertaken:
        VLOG(1) << binder::full_name(placement.pod) << " was deleted or bound elsewhere";
        break;
      case Outcome::Kind::kRefused:
        last_refusal_ = clock_.elapsed();
        LOG_EVERY_N_SEC(WARNING, 1) << binder::full_name(placement.pod) << ": " << outcome.message;
        break;
      default:
        break;
    }
    outcomes_.push_back(std::move(outcome));
  }

  void record(const Eviction& eviction, Outcome outcome) {
    if (outcome.kind == Outcome::Kind::kEvicted) {
      LOG(INFO) << "Evicted " << binder::full_name(eviction.pod) << ". " << eviction.message;
      events_.preempted(eviction);
    } else if (outcome.kind == Outcome::Kind::kEvictionRefused) {
      LOG(WARNING) << "Could not evict " << binder::full_name(eviction.pod) << ": " << outcome.message;
    }
    outcomes_.push_back(std::move(outcome));
    wake();
  }

  kube::Clock& clock_;
  int max_in_flight_;
  std::function<void(Outcome)> on_outcome_;
  kube::LimitedTransport side_transport_;
  binder::ClaimDesk claims_;
  binder::ClaimReleaser releaser_;
  bool awake_ = false;
  binder::Turnstile turnstile_;
  StartRun::Context context_;
  binder::EventWriter events_;
  binder::StatusWriter statuses_;

  std::deque<Start> repairs_;
  std::deque<Start> starts_;
  int backlog_ = 0;  // Placements in those two.
  bool in_burst_ = false;
  std::list<StartRun> runs_;  // Oldest first.
  std::list<binder::PreemptionRun> preemptions_;
  std::vector<Outcome> outcomes_;
  absl::Duration last_refusal_ = -absl::InfiniteDuration();
  BinderStats totals_;

  bool draining_ = false;
  std::vector<kube::Callback> on_drained_;
  kube::Handle wake_;
};

Binder::Binder(kube::Transport& transport, kube::Clock& clock, const BinderOptions& options,
               std::function<void(Outcome)> on_outcome)
    : dispatcher_(std::make_unique<Dispatcher>(transport, clock, options, std::move(on_outcome))) {}

Binder::~Binder() = default;

void Binder::submit(Plan plan) { dispatcher_->submit(std::move(plan)); }

void Binder::drain(kube::Callback done) { dispatcher_->drain(std::move(done)); }

BinderStats Binder::stats() const { return dispatcher_->stats(); }

}  // namespace muster
