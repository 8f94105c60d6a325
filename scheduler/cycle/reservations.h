// Holds room for the first few gangs that have waited long. A holder's members sit on the nodes that
// will be free soonest, beside the pods that are still there, so that no other pod takes what comes free.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "framework/transaction.h"
#include "scheduler/cycle/forecast.h"
#include "scheduler/cycle/idle_holds.h"
#include "scheduler/cycle/preemption.h"
#include "scheduler/cycle/roster.h"

namespace muster {

class Reservations {
 public:
  // Forgets the gangs that hold nothing any more. Call it before each cycle, and after each turn.
  // Returns whether there were any.
  bool tidy(Cluster& cluster, absl::Time now);

  // The seats of holders that come after this gang: all if it is half-bound, those in the room that it has
  // evicted for, and those that began to hold later.
  std::vector<Seat> behind(const Cluster& cluster, const Gang& gang, std::span<const Seat> held) const;
  // The seats of holders that cannot start before the members will have ended.
  std::vector<Seat> open_to_backfill(const Workbench& bench, Roster& roster,
                                     std::span<const Member> members) const;
  // A held node that has room for the member now, and will have beside its holders once they start. Or null.
  const Node* room_to_spare(const Workbench& bench, Roster& roster, const Member& member) const;

  // For a gang that can neither start nor evict. Returns the seats that it should hold from now on, or none.
  // `held` are its old ones. `passed` gets the seats of holders that it now comes before, which are lifted.
  std::vector<Seat> renew(const Workbench& bench, Transaction& transaction, Roster& roster,
                          std::span<const Seat> held, std::vector<Seat>& passed, DeadEnds& dead_ends);
  // What to add to a holder's waiting message.
  std::string describe(const Gang& gang, absl::Time now) const;

 private:
  struct Hold {
    GangId gang = 0;
    Forecast forecast;  // Without its seats.
    size_t fewest_awaited = 0;
    absl::Time gained;    // When it last came closer to starting.
    absl::Time surveyed;  // When all nodes were last considered.
    absl::Time began;
    Name tenant;  // The gang's namespace, if its queue is restricted.
    Load goal;    // A gang that ends with less has held room for nothing.
  };

  struct Losses {
    int count = 0;
    absl::Time retakes_from;
  };

  void note_loss(Gang& gang, absl::Time now);
  void end_hold(Cluster& cluster, const Hold& hold, absl::Time now);
  std::vector<Seat> begin_hold(const Workbench& bench, Transaction& transaction, Roster& roster,
                               std::vector<Seat>& passed, DeadEnds& dead_ends);
  std::vector<Seat> continue_hold(const Workbench& bench, Transaction& transaction, Roster& roster,
                                  std::span<const Seat> held, Hold& hold);
  size_t rank_for(const Workbench& bench, Roster& roster) const;

  std::vector<Hold> holds_;  // The first has the first claim.
  Topic place_freed_;        // Another gang may begin to hold.
  Topic forecast_changed_;
  bool forecast_is_new_ = false;
  std::map<GangId, Losses> losses_;  // Of gangs that have lost a hold.
  IdleHolds idle_holds_;
};

}  // namespace muster
