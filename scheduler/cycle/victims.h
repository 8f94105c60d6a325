// Whom a waiting gang may evict, and in what order.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "scheduler/cycle/roster.h"
#include "scheduler/cycle/vacancy.h"

namespace muster {

// What sets one gang against the pods on nodes.
struct Contender {
  int32_t priority = 0;  // That of its lowest member: nobody is evicted for one that does not outrank them.
  Ask ask;
  Entitlement entitlement;
  bool spares_own_queue = false;
  std::span<const Seat> reserved;  // The room that it holds for having waited long.
};

// Null if the gang may evict nobody.
std::optional<Contender> contender_for(const Workbench& bench, Roster& roster);

// Whether something other than priority and quota keeps the pod from being evicted at some time.
bool is_protected(const Cluster& cluster, const Pod& pod);

class VictimRules {
 public:
  // Adds to the roster's Topics and alarm whatever could make a protected pod a victim.
  VictimRules(const Workbench& bench, Roster& roster, const Contender& contender);

  // Why the pod might go. Whether its queue has that much to give is a question for its whole unit.
  Ground ground_for(const Pod& pod);
  // The restricted queue whose members of the pod's gang go apart from the others, or null.
  const Queue* part_of(const Pod& pod) const;
  // Null if the pod may not go. Valid as long as this object.
  const VictimGroup* group_of(Pod& pod);
  // Whether the unit may go after those accepted since reset_allowance(), which it then joins.
  bool accept(std::span<const Seat> unit);
  // Whether the unit, or a part of it, might go if no other did.
  bool could_go_alone(const VictimUnit& unit);
  void reset_allowance() { allowance_.reset(); }
  // Whether any of the queue's guarded pods, or of its others, may go for more than their priority.
  bool may_reclaim(const Queue& queue, bool guarded) const;
  // Whether a pod of the queue may go for its priority.
  bool may_preempt(const Queue& queue) const;
  // The pods that may go for what they are rather than for their queue.
  std::vector<Pod*> forfeits() const;

  // Whether the rules allow the losses together. If not, some of the pods are protected from now on.
  bool vet(const std::vector<Vacancy::Loss>& losses);
  // A queue that could not give up all of some victims kept the largest. This has it keep the others
  // instead. Returns whether there was such a choice.
  bool reconsider();
  // Lifting a pod that a member must be near makes things worse. Returns whether it protected any.
  bool protect_companions();
  // Whether the pod stays, whatever the claim against it.
  bool is_shielded(const Pod& pod, Ground ground);
  // Those that their budgets refuse, if all go in this order.
  std::vector<Pod*> over_budget(std::span<Pod* const> pods);
  // For the victim's Event.
  std::string explain(const Pod& victim);

 private:
  bool may_go(const Pod& pod);
  bool has_overstayed(const Pod& pod);
  bool is_lapsed(const Gang* gang);
  bool is_allowed(const Allowance& allowance, std::span<Pod* const> pods);
  void fill(VictimGroup& group, Pod& first);
  bool within_allowance(const std::vector<Vacancy::Loss>& losses);

  const Workbench& bench_;
  Roster& roster_;
  const Contender& contender_;
  const Queue& queue_;
  Allowance allowance_;
  std::vector<Pod*> in_held_room_;
  absl::flat_hash_set<const Gang*> gangs_in_held_room_;
  absl::flat_hash_set<const Pod*> protected_;
  int overdrafts_ = 0;
  std::vector<const Pod*> first_refused_;
  std::vector<const Pod*> granted_instead_;
  absl::flat_hash_set<const Queue*> spent_;  // Of these, only the pods in `granted_` may still be reclaimed.
  absl::flat_hash_set<const Pod*> granted_;
  absl::flat_hash_map<const Gang*, bool> lapsed_;
  std::deque<VictimGroup> groups_;
};

}  // namespace muster
