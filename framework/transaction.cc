#include "framework/transaction.h"

#include <ranges>

#include <absl/log/check.h>

namespace muster {

Transaction::Transaction(Cluster& cluster)
    : cluster_(cluster),
      freed_before_(cluster.news_.freed.size()),
      topics_before_(cluster.news_.topics.size()) {}

Transaction::~Transaction() {
  if (committed_) return;
  for (Pod* pod : placed_ | std::views::reverse) {
    cluster_.detach(*pod);
    pod->reservation = {};
  }
  News& news = cluster_.news_;
  news.freed.resize(freed_before_);
  news.topics.erase(news.topics.begin() + topics_before_, news.topics.end());
}

void Transaction::place(Pod& pod, Node& node, Reservation reservation) {
  CHECK(pod.waiting() && node.exists);
  pod.reservation = std::move(reservation);
  cluster_.attach(pod, node);
  placed_.push_back(&pod);
}

std::vector<Placement> Transaction::commit() && {
  committed_ = true;
  std::vector<Placement> placements;
  placements.reserve(placed_.size());
  for (Pod* pod : placed_) {
    pod->reported = nullptr;
    placements.push_back({pod->ref, pod->node->name, pod->reservation});
  }
  return placements;
}

}  // namespace muster
