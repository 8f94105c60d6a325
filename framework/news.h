// How a Cluster tells the cycle which waiting gangs are worth another try.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "framework/node.h"

namespace muster {

// Never reused, so one kept after its gang has gone finds nothing.
using GangId = uint64_t;

// Stands for one part of the Cluster's state. A gang that waits keeps a copy of the Topic of each part
// that held it back, and wakes when one is announced.
class Topic {
 public:
  bool watched() const { return watchers() > 0; }
  int64_t watchers() const { return identity_.use_count() - 1; }

  bool operator==(const Topic&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Topic& topic) {
    return Hash::combine(std::move(hash), topic.identity_);
  }

 private:
  std::shared_ptr<const bool> identity_ = std::make_shared<const bool>();
};

// The parts of the Cluster that a decision read.
class Topics {
 public:
  void add(const Topic& topic) {
    if (!std::ranges::contains(topics_, topic)) topics_.push_back(topic);
  }
  auto begin() const { return topics_.begin(); }
  auto end() const { return topics_.end(); }

 private:
  std::vector<Topic> topics_;
};

// What happened since the cycle last asked. Entries may repeat.
struct News {
  std::vector<GangId> gangs;  // A member came, went or changed.
  std::vector<NodeId> freed;  // A pod left the node.
  std::vector<Topic> topics;

  void announce(const Topic& topic) {
    if (topic.watched()) topics.push_back(topic);
  }
  bool empty() const { return gangs.empty() && freed.empty() && topics.empty(); }
};

}  // namespace muster
