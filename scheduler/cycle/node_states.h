// Numbers nodes by their state, so that a pass over all of them judges each state once. Most nodes of a large
// cluster have many twins.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "framework/cluster.h"

namespace muster {

class NodeStates {
 public:
  static constexpr uint32_t kUnique = std::numeric_limits<uint32_t>::max();

  // Costs the nodes that have changed since the last call.
  void refresh(const Cluster& cluster);
  // Equal for nodes that Plugin::reads_only_state cannot tell apart, and below count() unless it is kUnique.
  uint32_t of(NodeId node) const { return state_of_[node]; }
  size_t count() const { return numbers_.size(); }

 private:
  uint32_t number(const Demand& demand, const Node& node);

  Journal::Position seen_ = 0;
  uint64_t demand_version_ = 0;
  std::vector<uint32_t> state_of_;
  absl::flat_hash_map<std::vector<uint64_t>, uint32_t> numbers_;
  std::vector<uint64_t> key_;
};

}  // namespace muster
