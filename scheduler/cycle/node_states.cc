#include "scheduler/cycle/node_states.h"

#include <bit>

namespace muster {

void NodeStates::refresh(const Cluster& cluster) {
  const NodeTable& nodes = cluster.nodes();
  state_of_.resize(nodes.slots(), kUnique);
  auto renumber = [&](NodeId node) { state_of_[node] = number(cluster.demand(), nodes[node]); };
  const bool same_demand =
      std::exchange(demand_version_, cluster.demand_version()) == cluster.demand_version();
  // States that no node is in any more are dropped by starting over.
  if (!same_demand || count() > 2 * size_t{nodes.slots()} || !nodes.journal().replay(seen_, renumber)) {
    numbers_.clear();
    for (NodeId node = 0; node < nodes.slots(); ++node) renumber(node);
  }
  seen_ = nodes.journal().end();
}

uint32_t NodeStates::number(const Demand& demand, const Node& node) {
  if (!node.exists || !node.shared_gpus.empty() || !node.shared_cards.empty()) return kUnique;
  auto identity = [](const Name& name) { return std::bit_cast<uint64_t>(name.text().data()); };
  auto add_amounts = [&](const auto& amounts) {
    key_.push_back(amounts.size());
    for (const auto& [resource, amount] : amounts) {
      key_.insert(key_.end(), {identity(resource), static_cast<uint64_t>(amount),
                               static_cast<uint64_t>(Int128{amount} >> 64)});
    }
  };
  const Demand::NodeTerms terms = demand.ready() ? demand.terms(node) : Demand::NodeTerms();
  key_ = {identity(node.shard), uint64_t{node.unschedulable}, static_cast<uint64_t>(node.gpu_memory),
          std::bit_cast<uint64_t>(terms.price), terms.large_pods};
  add_amounts(node.allocatable);
  add_amounts(node.requested);
  add_amounts(node.scoring_requested);
  for (const Taint& taint : node.taints)
    key_.insert(key_.end(),
                {identity(taint.key), identity(taint.value), static_cast<uint64_t>(taint.effect)});
  return numbers_.try_emplace(key_, numbers_.size()).first->second;
}

}  // namespace muster
