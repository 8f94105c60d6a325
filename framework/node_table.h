// The Cluster's nodes, and what is derived from all of them together.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "framework/journal.h"
#include "framework/node.h"
#include "framework/policy.h"

namespace muster {

// The values of one node label, numbered in order of their text.
struct Domains {
  static constexpr int32_t kNone = -1;

  std::vector<int32_t> of_node;  // By NodeId. kNone for a node without the label.
  int32_t count = 0;
};

class NodeTable {
 public:
  // One more than the largest NodeId. Not every id below it is a node that exists.
  NodeId slots() const { return static_cast<NodeId>(slots_.size()); }
  Node& operator[](NodeId id) const { return *slots_[id]; }
  Node* find(const Name& name) const;

  // The nodes that exist, in order of their names.
  std::span<Node* const> by_name() const;
  // By NodeId: the node's index in by_name().
  std::span<const uint32_t> name_ranks() const;
  // Valid until a node changes.
  const Domains& domains(const Name& key) const;

  int count() const { return count_; }
  const Usage& capacity(PoolId pool = kWholeCluster) const { return capacity_[pool]; }
  // By PoolId, less one.
  std::span<const Pool> pools() const { return pools_; }
  // The whole cluster, if the shard or model is no pool.
  PoolId pool_of(const Pool& pool) const;
  Pools pools_of(const NodeInfo& node) const;
  // Each combination of pools that some node lies in, with the number of such nodes.
  const std::map<Pools, int>& lanes() const { return lanes_; }
  // Changes whenever a NodeInfo does.
  uint64_t version() const { return version_; }
  bool any_soft_taint() const { return soft_taints_ > 0; }
  int nodes_with_image(const Name& image) const;
  // By NodeId: the image's size on the node, or 0. Valid until the next call, or until a node changes.
  std::span<const int64_t> image_bytes(const Name& image) const;
  // How many nodes have GPUs of each known size of memory.
  const std::map<int64_t, int>& gpu_memories() const { return gpu_memories_; }
  const Journal& journal() const { return journal_; }

  // Each returns whether a pod may now fit where it did not, or the reverse. No pod may be on a node
  // whose pools change. A removed node is left for collect().
  bool set(NodeInfo info);
  bool remove(const Name& name);
  // No pod may be on a node. Shards become pools, and so do the models that `queues` have terms for.
  void divide(std::vector<ShardSpec> shards, const Name& model_label, std::span<const QueueSpec> queues);

  // The node of this name, made up if it does not exist.
  Node& ensure(const Name& name);
  void add_pod(Node& node, Pod& pod);
  void remove_pod(Node& node, Pod& pod);
  // Frees the node's id if it neither exists nor has pods.
  void collect(Node& node);

 private:
  void count_in_totals(const Node& node, int sign);
  const Name& shard_of(const NodeInfo& node) const;
  void assign_pools(Node& node);
  void sort_by_name() const;

  std::vector<std::unique_ptr<Node>> slots_;
  std::vector<NodeId> free_slots_;
  absl::flat_hash_map<Name, Node*> named_;
  std::vector<ShardSpec> shards_;  // By name.
  Name model_label_;
  std::vector<Pool> pools_;
  Journal journal_;
  uint64_t version_ = 1;

  int count_ = 0;
  int soft_taints_ = 0;
  std::vector<Usage> capacity_ = std::vector<Usage>(1);  // By PoolId.
  std::map<Pools, int> lanes_;
  std::map<int64_t, int> gpu_memories_;
  absl::flat_hash_map<Name, int> image_counts_;

  mutable bool sorted_ = true;
  mutable std::vector<Node*> by_name_;
  mutable std::vector<uint32_t> name_ranks_;
  mutable absl::flat_hash_map<Name, std::unique_ptr<Domains>> domains_;
  mutable absl::flat_hash_map<Name, std::vector<int64_t>> image_bytes_;
};

}  // namespace muster
