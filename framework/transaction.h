// Tentative changes to a Cluster. Whatever is not committed is undone, newest first, and nobody is
// woken by it. Undo cannot fail, and commit does no I/O.
#pragma once

#include <vector>

#include "framework/cluster.h"
#include "framework/plan.h"

namespace muster {

class Transaction {
 public:
  explicit Transaction(Cluster& cluster);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  // Puts a waiting pod on a node, with whatever Reserve plugins chose for it.
  void place(Pod& pod, Node& node, Reservation reservation = {});
  const std::vector<Pod*>& placed() const { return placed_; }

  // Keeps the changes, and returns them for the binder.
  [[nodiscard]] std::vector<Placement> commit() &&;

 private:
  Cluster& cluster_;
  std::vector<Pod*> placed_;
  bool committed_ = false;
  size_t freed_before_;
  size_t topics_before_;
};

}  // namespace muster
