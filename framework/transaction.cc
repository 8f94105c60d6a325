#include "framework/transaction.h"

#include <absl/log/check.h>

namespace muster {

void Transaction::place(Pod& pod, Node& node, Reservation reservation) {
  CHECK(pod.waiting() && pod.node == nullptr && node.exists);
  seat({&pod, &node, std::move(reservation)});
}

void Transaction::lift(Pod& pod) { seat({&pod}); }

void Transaction::seat(Seat seat) {
  undo_.push_back(Seat::of(*seat.pod));
  move(std::move(seat));
}

void Transaction::move(Seat seat) {
  Pod& pod = *seat.pod;
  cluster_.detach(pod);
  pod.reservation = std::move(seat.reservation);
  pod.nominated = seat.nominated;
  pod.reserved = seat.reserved;
  cluster_.attach(pod, seat.node);
}

Transaction::Mark Transaction::mark() const {
  return {undo_.size(), cluster_.news_.freed.size(), cluster_.news_.topics.size()};
}

void Transaction::roll_back(const Mark& mark) {
  if (undo_.size() == mark.steps) return;
  for (; undo_.size() > mark.steps; undo_.pop_back()) move(std::move(undo_.back()));
  News& news = cluster_.news_;
  news.freed.resize(mark.freed);
  news.topics.erase(news.topics.begin() + mark.topics, news.topics.end());
}

std::vector<Pod*> Transaction::placed() const {
  std::vector<Pod*> pods;
  absl::flat_hash_set<const Pod*> seen;
  for (const Seat& before : undo_) {
    if (before.pod->planned() && seen.insert(before.pod).second) pods.push_back(before.pod);
  }
  return pods;
}

std::vector<Placement> Transaction::commit() {
  std::vector<Placement> placements;
  for (Pod* pod : placed()) {
    pod->reported = nullptr;
    placements.push_back({pod->ref, pod->node->name, pod->reservation});
  }
  for (const Seat& before : std::exchange(undo_, {})) {
    CHECK(before.pod->node != nullptr || before.pod->bound_node.empty());
    // A nominated pod may have been the last on a node that was deleted.
    if (before.node != nullptr) cluster_.nodes_.collect(*before.node);
  }
  start_ = mark();
  return placements;
}

}  // namespace muster
