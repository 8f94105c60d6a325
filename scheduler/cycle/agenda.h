// Whose turn it is. A gang with waiting pods stands in its queue's line, sleeps until a Topic is
// announced, or backs off until a time.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/time/time.h>

#include "framework/profile.h"

namespace muster {

// Pods without a node, by what their gang is doing.
struct PendingPods {
  int in_line = 0;
  int backing_off = 0;
  int asleep = 0;
  int gated = 0;

  bool operator==(const PendingPods&) const = default;
};

class Agenda {
 public:
  Agenda(const Cluster& cluster, const Profile& profile);

  // Wakes the gangs that the news or the time concerns.
  void hear(News news, absl::Time now);

  // Half-bound gangs come first, then those that hold room, then the queues' first gangs in the Order
  // plugins' order. Call begin_round() once, then for each next() one of line_up_again() and sleep().
  void begin_round();
  const Gang* next();
  void line_up_again(GangId gang, const Pod& next_member);
  void sleep(GangId gang, Topics until, absl::Time alarm);

  // The gang gets no turn before `until`, whatever else happens.
  void back_off(GangId gang, absl::Time until);

  bool anyone_in_line() const { return !lines_.empty(); }
  absl::Time next_alarm() const { return alarms_.empty() ? absl::InfiniteFuture() : alarms_.begin()->first; }
  const PendingPods& pending() const { return pending_; }

 private:
  // Holds no pointer, because the Cluster changes before the Agenda hears of it.
  struct Turn {
    Standing standing;  // Its queue is empty for a gang that is half-bound or holds room: those share a line.
    bool half_bound = false;
    bool elastic = false;  // The gang has reached its minimum.
    absl::Time created;
    Name ns;
    std::string pod;
    GangId gang = 0;
    Usage ask;
  };

  struct Before {
    const Profile* profile;
    bool operator()(const Standing& a, const Turn& a_turn, const Standing& b, const Turn& b_turn) const;
    bool operator()(const Turn& a, const Turn& b) const { return (*this)(a.standing, a, b.standing, b); }
  };
  using Line = std::set<Turn, Before>;

  struct Head {
    Standing standing;
    const Turn* turn;
  };

  struct Entry {
    int PendingPods::* state = &PendingPods::asleep;
    int waiting = 0;
    int gated = 0;
    std::optional<Line::iterator> turn;
    Topics topics;
    absl::Time alarm = absl::InfinitePast();
  };

  // Takes the gang off the agenda, and puts it back in `state` unless it has no pod without a node.
  Entry* enter(GangId gang, int PendingPods::* state);
  void remove(GangId gang);
  void wake(GangId gang);
  void line_up(GangId gang);
  void push_head(const Name& queue);
  bool after(const Head& a, const Head& b) const { return before_(b.standing, *b.turn, a.standing, *a.turn); }

  const Cluster& cluster_;
  Before before_;
  absl::flat_hash_map<GangId, Entry> entries_;
  absl::flat_hash_map<Name, std::unique_ptr<Line>> lines_;  // By queue. None is empty.
  absl::flat_hash_map<Topic, absl::flat_hash_set<GangId>> sleepers_;
  std::set<std::pair<absl::Time, GangId>> alarms_;
  PendingPods pending_;

  // One heap for undeclared queues and one for declared ones. Priority orders only the first kind
  // among themselves, so a single heap would have no consistent order.
  std::array<std::vector<Head>, 2> heads_;
  Usage capacity_;
  Name last_queue_;
  bool repaired_ = false;  // Repairs change shares and lines, so the heaps are then built anew.
};

}  // namespace muster
