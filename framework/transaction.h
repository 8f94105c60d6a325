// Tentative changes to a Cluster. Whatever is not committed is undone, newest first, and nobody is
// woken by it. Undo cannot fail, and commit does no I/O.
#pragma once

#include <vector>

#include "framework/cluster.h"
#include "framework/plan.h"

namespace muster {

// Where a pod is, and with what.
struct Seat {
  Pod* pod = nullptr;
  Node* node = nullptr;  // Null for none.
  Reservation reservation;
  bool nominated = false;
  bool reserved = false;

  static Seat of(Pod& pod) { return {&pod, pod.node, pod.reservation, pod.nominated, pod.reserved}; }

  bool operator==(const Seat&) const = default;
};

class Transaction {
 public:
  // A point to roll back to.
  struct Mark {
    size_t steps;
    size_t freed;
    size_t topics;
  };

  explicit Transaction(Cluster& cluster) : cluster_(cluster), start_(mark()) {}
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction() { roll_back(); }

  // Puts a waiting pod on a node, with whatever Reserve plugins chose for it.
  void place(Pod& pod, Node& node, Reservation reservation = {});
  // Takes a pod off its node. One that is bound must be back before the commit: only the watch says
  // when it has really left.
  void lift(Pod& pod);
  // Gives a pod any Seat, such as the one that it was lifted from.
  void seat(Seat seat);

  Mark mark() const;
  void roll_back(const Mark& mark);
  void roll_back() { roll_back(start_); }

  // The pods that this Transaction has planned, in order.
  std::vector<Pod*> placed() const;
  // Keeps the changes so far, and returns those pods for the binder.
  std::vector<Placement> commit();

 private:
  void move(Seat seat);

  Cluster& cluster_;
  std::vector<Seat> undo_;
  Mark start_;
};

// While it lives, Admit plugins and ClusterFilters judge queues by another Horizon.
class Foresight {
 public:
  Foresight(Cluster& cluster, Horizon horizon)
      : cluster_(cluster), before_(std::exchange(cluster.horizon_, horizon)) {}
  Foresight(const Foresight&) = delete;
  Foresight& operator=(const Foresight&) = delete;
  ~Foresight() { cluster_.horizon_ = before_; }

 private:
  Cluster& cluster_;
  Horizon before_;
};

}  // namespace muster
