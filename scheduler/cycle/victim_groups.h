// The pods whose room a gang could take, in the lots in which they go.
#pragma once

#include <map>
#include <span>
#include <utility>
#include <vector>

#include "framework/transaction.h"

namespace muster {

// Pods that stand or fall together: a gang's bound members, a gang's nominations, or a lone pod.
struct VictimGroup {
  std::vector<Seat> seats;  // The first to go first.
  // How many may go while the rest run on: in all, and of each role that has a minimum.
  int surplus = 0;
  std::map<Name, int> role_surplus;
  bool may_go_whole = false;

  bool can_spare(std::span<const Seat> lost) const {
    return std::cmp_less_equal(lost.size(), surplus) &&
           std::ranges::all_of(role_surplus, [&](const auto& role) {
             return std::ranges::count(lost, role.first, [](const Seat& seat) { return seat.pod->role; }) <=
                    role.second;
           });
  }
  bool may_lose(std::span<const Seat> lost) const {
    return (may_go_whole && lost.size() == seats.size()) || can_spare(lost);
  }
};

// Seats of one group that are tried together: an elastic member, or all that are not.
struct VictimUnit {
  const VictimGroup* group;
  std::span<const Seat> seats;
};

inline std::vector<Pod*> pods_in(std::span<const Seat> seats) {
  std::vector<Pod*> pods;
  pods.reserve(seats.size());
  for (const Seat& seat : seats) pods.push_back(seat.pod);
  return pods;
}

}  // namespace muster
