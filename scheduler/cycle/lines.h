// The gangs that wait for a turn, and which of them is next. Each user of each queue has a line. At every
// level of the tree of queues, the Order plugins choose among the first gangs of those below.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "framework/profile.h"
#include "scheduler/cycle/entitlement.h"

namespace muster {

// Holds no pointer, because the Cluster changes before the lines hear of it.
struct Turn {
  Standing standing;  // Its queue is empty for a gang that is half-bound or holds room: those share a line.
  Name user;
  PoolId pool = kWholeCluster;  // Whose weights and shares order it.
  bool half_bound = false;
  bool elastic = false;  // The gang has reached its minimum.
  absl::Time created;
  Name ns;
  std::string pod;
  GangId gang = 0;
  Ask ask;
};

class Lines {
  struct Before {
    const Profile* profile;
    bool operator()(const Standing& a, const Turn& a_turn, const Standing& b, const Turn& b_turn) const;
    bool operator()(const Turn& a, const Turn& b) const { return (*this)(a.standing, a, b.standing, b); }
  };
  using Line = std::set<Turn, Before>;

 public:
  using Place = Line::iterator;

  Lines(const Cluster& cluster, const Profile& profile) : cluster_(cluster), before_{&profile} {}

  Place join(Turn turn);
  Turn leave(Place place);
  bool empty() const { return lines_.empty(); }

  // Call it before the first next(), and whenever a queue other than the last turn's stands differently.
  void reorder() { stale_ = true; }
  // Null if there is none. Between calls only this turn may leave, or join again.
  const Turn* next();

 private:
  using Key = std::tuple<Name, PoolId, Name>;  // Queue, pool and user.

  struct Branch {
    enum class Kind { kTop, kQueue, kOwnPods, kUser };

    Kind kind = Kind::kTop;
    PoolId pool = kWholeCluster;
    const Queue* queue = nullptr;
    Branch* parent = nullptr;
    std::optional<Key> line;  // Only for a leaf.
    int children = 0;
    // Of undeclared queues, and of the rest. Priority orders only the first kind among themselves, so a
    // single heap would have no consistent order.
    std::array<std::vector<Branch*>, 2> heaps;
    Standing standing;
    const Turn* first = nullptr;
  };

  static Key key_of(const Turn& turn) { return {turn.standing.queue, turn.pool, turn.user}; }
  void begin_round();
  Branch& sprout(Branch& parent, Branch::Kind kind, PoolId pool, const Queue* queue);
  Branch& branch_of(PoolId pool, const Queue* queue, Branch::Kind kind);
  void offer(Branch& branch);
  void weigh(Branch& branch);
  std::vector<Branch*>* best_heap(Branch& branch) const;
  bool after(const Branch* a, const Branch* b) const {
    return before_(b->standing, *b->first, a->standing, *a->first);
  }

  const Cluster& cluster_;
  Before before_;
  std::map<Key, Line> lines_;  // None is empty.

  std::deque<Branch> branches_;  // The top first, and parents before their children.
  absl::flat_hash_map<std::tuple<PoolId, const Queue*, Branch::Kind>, Branch*> found_;
  std::map<PoolId, Usage> capacities_;
  Branch* last_ = nullptr;
  bool stale_ = false;
};

}  // namespace muster
