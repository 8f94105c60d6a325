// What a gang does with its turn: start, grow by a member, clear room by evicting, hold room, or say why it
// waits.
#pragma once

#include <memory>

#include "framework/plan.h"
#include "framework/transaction.h"
#include "scheduler/cycle/consultations.h"
#include "scheduler/cycle/dispatch.h"
#include "scheduler/cycle/moves.h"
#include "scheduler/cycle/reservations.h"
#include "scheduler/cycle/rings.h"
#include "scheduler/cycle/roster.h"

namespace muster {

// Adds a Report to the plan, unless the pod has been told this already.
void report(const Cluster& cluster, Pod& pod, std::shared_ptr<const Wait> wait, Plan& plan, Topics& read);

class Turns {
 public:
  Turns(const Workbench& bench, Reservations& reservations, Moves& moves, Retries& retries, Rings& rings,
        Consultations& consultations, Dispatch& dispatch, Plan& plan)
      : bench_(bench),
        reservations_(reservations),
        moves_(moves),
        retries_(retries),
        rings_(rings),
        consultations_(consultations),
        dispatch_(dispatch),
        plan_(plan) {}

  // A gang's first turn in a cycle. After either call, `ready` has the members still to be tried.
  Roster open(const Gang& gang);
  // Places the next member above the minimum that fits.
  void grow(Roster& roster);
  // Whether other gangs have lost members or room. They have to hear of it before anyone's next turn.
  bool disturbed_others() const { return disturbed_; }
  // Finds the new gangs that could never start, before their demand counts in another gang's turn.
  void screen(std::span<const GangId> gangs);

 private:
  // The state of a first turn.
  struct Attempt {
    Transaction transaction;
    std::vector<Seat> held;    // The gang's own room, given up for the length of the turn.
    std::vector<Seat> passed;  // Reserved for gangs that it comes before, and lifted likewise.
    Roster roster;
    std::optional<Wait> wait;
    std::string objection;  // To its evicting.
  };

  // Leaves everything as it was, until the gang's extenders have answered.
  Roster defer(Attempt& attempt);
  // Null if the gang has reached its minimum, or has no member that could help.
  std::optional<Wait> start(Transaction& transaction, Roster& roster);
  // For a gang that could not start. Each returns whether it changed anything.
  bool contend(Attempt& attempt);
  bool clear_room(Attempt& attempt, const Clearance& clearance);
  bool hold(Attempt& attempt, std::vector<Seat> seats, bool reserved);
  // Places and launches `needed` of `members` in reserved room, if they cannot delay its holder.
  bool backfill(Transaction& transaction, Roster& roster, std::span<const Member> members, int needed);
  bool start_past(Transaction& transaction, Roster& roster, std::span<const Member> members, int needed,
                  std::vector<Seat> seats);
  void note_prospects(const Roster& contenders);
  void launch(Transaction& transaction, Roster& roster);
  void turn_down(Pod& pod, const std::shared_ptr<const Wait>& wait, Roster& roster);
  void count_attempt(Pod& pod, bool placed) const;

  const Workbench& bench_;
  Reservations& reservations_;
  Moves& moves_;
  Retries& retries_;
  Rings& rings_;
  Consultations& consultations_;
  Dispatch& dispatch_;
  Plan& plan_;
  DeadEnds no_victims_;
  DeadEnds no_moves_;
  DeadEnds no_hold_;
  bool prospects_changed_ = false;
  bool disturbed_ = false;
};

}  // namespace muster
