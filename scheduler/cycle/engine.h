// The scheduler without its I/O: changes, outcomes and a time go in, and Plans come out. The same
// inputs give the same Plans.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include <absl/time/time.h>

#include "framework/cluster.h"
#include "framework/plan.h"
#include "framework/profile.h"
#include "scheduler/cycle/agenda.h"
#include "scheduler/cycle/consultations.h"
#include "scheduler/cycle/dispatch.h"
#include "scheduler/cycle/grace.h"
#include "scheduler/cycle/moves.h"
#include "scheduler/cycle/node_chooser.h"
#include "scheduler/cycle/observer.h"
#include "scheduler/cycle/recalls.h"
#include "scheduler/cycle/reservations.h"
#include "scheduler/cycle/retries.h"
#include "scheduler/cycle/rings.h"
#include "scheduler/cycle/use_history.h"

namespace muster {

inline constexpr absl::Duration kLiveSearchRation = absl::Milliseconds(20);

struct EngineOptions {
  std::vector<Name> served_shards;  // Empty for all.
  // No gang gets a turn while this many placements await their Outcome, so that an urgent pod never
  // finds a long backlog between it and the API server.
  size_t max_outstanding = 1024;
  Observer* observer = &unobserved;
  // Whether Plans may hold Consultations. Otherwise pods are placed as if their extenders agreed.
  bool consults_extenders = false;
  // See Retries. Only for a clock that runs: otherwise a search that is put off would never be made.
  absl::Duration search_ration = absl::InfiniteDuration();
};

class Engine {
 public:
  Engine(Policy policy, Profiles profiles, EngineOptions options = {});

  void configure(Policy policy, Profiles profiles);
  // A Queue object has changed, and others may follow: nothing is reclaimed for the Policy's delay.
  void delay_reclaim(absl::Time now);
  void apply(Change change);
  void settle(const Outcome& outcome, absl::Time now);
  void advise(ExtenderAnswer answer) { consultations_.hear(cluster_, std::move(answer)); }
  // Takes up what an earlier leader's Plans said of past use.
  void restore(const RecentUse& recent) { use_history_.restore(recent); }
  // Scores as the Engine that learned `demand` does, and learns no more.
  void adopt(Demand demand) { cluster_.adopt_demand(std::move(demand)); }

  // When run() next has something to do: the infinite past for at once, and the infinite future for
  // not before the next Change or Outcome.
  absl::Time due() const;
  // One cycle. It may leave work for the next, so that a long line does not hold up new changes.
  Plan run(absl::Time now);

  const Cluster& cluster() const { return cluster_; }
  const PendingPods& pending() const { return configured_->agenda.pending(); }
  const RecentUse& recent_use() const { return use_history_.recent(); }
  std::shared_ptr<const Advice> last_advice_to(const Pod& pod) const {
    return consultations_.last_advice_to(pod);
  }
  // For searches of one's own, between cycles. They must be rolled back.
  Workbench workbench(absl::Time now);

 private:
  // Everything that refers to the plugins, and so is replaced with them.
  struct Configured {
    Configured(Cluster& cluster, Profiles new_profiles, absl::Duration search_ration)
        : profiles(std::move(new_profiles)),
          chooser(cluster, profiles),
          entitlements(cluster),
          agenda(cluster, profiles.base, chooser),
          retries(search_ration) {}

    Profiles profiles;
    NodeChooser chooser;
    Entitlements entitlements;
    Agenda agenda;
    Retries retries;
  };

  absl::Time reclaims_from() const;
  void settle_placement(const Outcome& outcome, absl::Time now);
  void settle_eviction(const Outcome& outcome, absl::Time now);

  EngineOptions options_;
  Cluster cluster_;
  std::unique_ptr<Configured> configured_;
  GracePeriods grace_periods_;
  Reservations reservations_;
  Moves moves_;
  Rings rings_;
  UseHistory use_history_;
  Dispatch dispatch_;
  Recalls recalls_;
  Consultations consultations_{options_.consults_extenders};
  absl::Time first_queue_change_ = absl::InfinitePast();  // Of those whose delays run into one another.
  absl::Time last_queue_change_ = absl::InfinitePast();
  std::deque<std::pair<absl::Time, PodRef>> evictions_;  // With when budgets stop counting each.
  Plan plan_;                                            // What the next run() returns, less the Starts.
};

}  // namespace muster
