// Which nodes changed, in order, so that a cache over all nodes redoes only those.
#pragma once

#include <cstdint>
#include <vector>

#include "framework/node.h"

namespace muster {

class Journal {
 public:
  using Position = uint64_t;

  Position end() const { return begin_ + entries_.size(); }

  void record(NodeId node) {
    if (node >= latest_.size()) latest_.resize(node + 1);
    // A reader this far behind does as well to start over.
    if (const size_t kept = 2 * latest_.size() + 64; entries_.size() >= 2 * kept) {
      begin_ += entries_.size() - kept;
      entries_.erase(entries_.begin(), entries_.end() - kept);
    }
    latest_[node] = end();
    entries_.push_back(node);
  }

  bool changed_since(NodeId node, Position from) const { return latest_[node] >= from; }

  // Visits once each node that changed at or after `from`. False if the journal has forgotten that far.
  bool replay(Position from, auto visit) const {
    if (from < begin_) return false;
    for (Position at = from; at < end(); ++at) {
      if (const NodeId node = entries_[at - begin_]; latest_[node] == at) visit(node);
    }
    return true;
  }

 private:
  Position begin_ = 1;  // So that position 0 is always forgotten.
  std::vector<NodeId> entries_;
  std::vector<Position> latest_;  // By node.
};

}  // namespace muster
