// Counts, by resources alone, how many members could fit as more and more pods are taken to have gone.
// The count is never too low, so a search need not begin before it suffices.
#pragma once

#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "scheduler/cycle/roster.h"

namespace muster {

class RoomTally {
 public:
  RoomTally(const Workbench& bench, const Roster& roster);

  // Counts on one more node where departing pods make room. False if there is none.
  bool add_opening();
  // Counts on the node's departing pods, and on `gone` if that is not null.
  void add(const Node& node, const Pod* gone = nullptr);

  bool suffices() const;
  // Whether a member could use the node. With `scarce`, only one that lacks room elsewhere counts.
  bool has_room(const Node& node, bool scarce) const;
  // Whether the answer for some member depends on pods of other nodes.
  bool entangled() const { return entangled_; }
  // The nodes that were added and have departing pods.
  std::span<const Node* const> draining() const { return draining_; }

 private:
  // The members that ask the same of a node.
  struct Kind {
    Member member;
    int64_t members = 0;
    int64_t room = 0;
    bool scarce = true;
    Name last_opening;
  };

  struct Site {
    Usage freed;
    std::vector<int64_t> room;  // By kind. Below 0 if the node could never take it.
  };

  Site& site_of(const Node& node);

  const Workbench& bench_;
  const Roster& roster_;
  std::vector<Kind> kinds_;
  bool entangled_ = false;
  absl::flat_hash_map<const Node*, Site> sites_;
  std::vector<const Node*> draining_;
};

}  // namespace muster
