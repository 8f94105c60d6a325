// Whose turn it is. A gang with waiting pods stands in its queue's line, sleeps until a Topic is
// announced, or backs off until a time.
#pragma once

#include <optional>
#include <set>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/time/time.h>

#include "scheduler/cycle/lines.h"
#include "scheduler/cycle/node_chooser.h"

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
  Agenda(Cluster& cluster, const Profile& profile, NodeChooser& chooser)
      : cluster_(cluster), chooser_(chooser), lines_(cluster, profile) {}

  // Wakes the gangs that the news or the time concerns.
  void hear(News news, absl::Time now);

  // Half-bound gangs come first, then those that hold room, then the queues' first gangs in the Order
  // plugins' order. Each next() is followed by one of line_up_again() and sleep().
  const Gang* next();
  // Queues other than the last turn's stand differently.
  void reorder() { lines_.reorder(); }
  void line_up_again(GangId gang, const Pod& next_member);
  void sleep(GangId gang, Topics until, absl::Time alarm);

  // The gang gets no turn before `until`, whatever else happens.
  void back_off(GangId gang, absl::Time until);

  bool anyone_in_line() const { return !lines_.empty(); }
  absl::Time next_alarm() const { return alarms_.empty() ? absl::InfiniteFuture() : alarms_.begin()->first; }
  const PendingPods& pending() const { return pending_; }

 private:
  struct Entry {
    int PendingPods::* state = &PendingPods::asleep;
    int waiting = 0;
    int gated = 0;
    std::optional<Lines::Place> turn;
    Topics topics;
    absl::Time alarm = absl::InfinitePast();
  };

  // Takes the gang off the agenda, and puts it back in `state` unless it has no pod without a node.
  Entry* enter(GangId gang, int PendingPods::* state);
  void remove(GangId gang);
  void wake(GangId gang);
  void line_up(GangId gang);

  Cluster& cluster_;
  NodeChooser& chooser_;
  Lines lines_;
  absl::flat_hash_map<GangId, Entry> entries_;
  absl::flat_hash_map<Topic, absl::flat_hash_set<GangId>> sleepers_;
  std::set<std::pair<absl::Time, GangId>> alarms_;
  PendingPods pending_;
};

}  // namespace muster
