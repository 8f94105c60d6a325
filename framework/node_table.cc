#include "framework/node_table.h"

#include <algorithm>
#include <map>

#include "framework/gpu_ledger.h"
#include "framework/pod.h"

namespace muster {

Node* NodeTable::find(const Name& name) const {
  const auto found = named_.find(name);
  return found != named_.end() ? found->second : nullptr;
}

std::span<Node* const> NodeTable::by_name() const {
  if (!sorted_) sort_by_name();
  return by_name_;
}

std::span<const uint32_t> NodeTable::name_ranks() const {
  if (!sorted_) sort_by_name();
  return name_ranks_;
}

void NodeTable::sort_by_name() const {
  by_name_.clear();
  for (const auto& node : slots_) {
    if (node->exists) by_name_.push_back(node.get());
  }
  std::ranges::sort(by_name_, {}, &Node::name);
  name_ranks_.assign(slots(), 0);
  for (uint32_t rank = 0; rank < by_name_.size(); ++rank) name_ranks_[by_name_[rank]->id] = rank;
  sorted_ = true;
}

const Domains& NodeTable::domains(const Name& key) const {
  if (const auto known = domains_.find(key); known != domains_.end()) return *known->second;
  std::map<Name, std::vector<NodeId>> nodes_by_value;
  for (const Node* node : by_name()) {
    if (const Name* value = node->labels.find(key)) nodes_by_value[*value].push_back(node->id);
  }
  // Pods can make up any number of keys that no node has, so past the first few those share one entry.
  constexpr size_t kMostAbsentKeys = 64;
  const bool shares = nodes_by_value.empty() && domains_.size() >= kMostAbsentKeys;
  std::unique_ptr<Domains>& domains = domains_[shares ? Name() : key];
  if (domains) return *domains;
  domains = std::make_unique<Domains>(std::vector<int32_t>(slots(), Domains::kNone));
  for (const auto& [value, nodes] : nodes_by_value) {
    for (NodeId node : nodes) domains->of_node[node] = domains->count;
    ++domains->count;
  }
  return *domains;
}

int NodeTable::nodes_with_image(const Name& image) const {
  const auto found = image_counts_.find(image);
  return found != image_counts_.end() ? found->second : 0;
}

std::span<const int64_t> NodeTable::image_bytes(const Name& image) const {
  if (const auto known = image_bytes_.find(image); known != image_bytes_.end()) return known->second;
  constexpr size_t kMostSizesKept = 500'000;
  if (image_bytes_.size() * slots() > kMostSizesKept) image_bytes_.clear();
  std::vector<int64_t>& bytes = image_bytes_[image];
  for (const auto& node : slots_) {
    const auto held = std::ranges::find(node->images, image, &NodeImage::name);
    bytes.push_back(held != node->images.end() ? held->bytes : 0);
  }
  return bytes;
}

bool NodeTable::set(NodeInfo info) {
  Node& node = ensure(info.name);
  if (node.exists && static_cast<const NodeInfo&>(node) == info) return false;
  if (!node.exists) sorted_ = false;
  const bool relabelled = !node.exists || node.labels != info.labels;
  const bool matters = relabelled || node.taints != info.taints || node.unschedulable != info.unschedulable ||
                       node.allocatable != info.allocatable;
  if (relabelled) domains_.clear();
  if (node.exists) count_in_totals(node, -1);
  static_cast<NodeInfo&>(node) = std::move(info);
  node.exists = true;
  node.gpu_memory = gpu_memory_of(node);
  assign_pools(node);
  count_in_totals(node, 1);
  return matters;
}

bool NodeTable::remove(const Name& name) {
  Node* node = find(name);
  if (node == nullptr || !node->exists) return false;
  count_in_totals(*node, -1);
  static_cast<NodeInfo&>(*node) = {.name = name};
  node->exists = false;
  node->shard = Name();
  node->pools = {};
  node->gpu_memory = 0;
  sorted_ = false;
  domains_.clear();
  journal_.record(node->id);
  return true;
}

void NodeTable::divide(std::vector<ShardSpec> shards, const Name& model_label,
                       std::span<const QueueSpec> queues) {
  for (const Node* node : by_name()) count_in_totals(*node, -1);
  shards_ = std::move(shards);
  std::erase_if(shards_, [](const ShardSpec& shard) { return shard.name == kDefaultShard; });
  std::ranges::sort(shards_, {}, &ShardSpec::name);
  model_label_ = model_label;
  pools_.clear();
  if (!shards_.empty()) pools_.push_back({Pool::Kind::kShard, kDefaultShard});
  for (const ShardSpec& shard : shards_) pools_.push_back({Pool::Kind::kShard, shard.name});
  for (const QueueSpec& queue : queues) {
    for (const PoolTerms& terms : queue.pools) {
      if (!std::ranges::contains(pools_, terms.pool)) pools_.push_back(terms.pool);
    }
  }
  capacity_.assign(pools_.size() + 1, {});
  for (Node* node : by_name()) {
    assign_pools(*node);
    count_in_totals(*node, 1);
  }
}

const Name& NodeTable::shard_of(const NodeInfo& node) const {
  const auto shard =
      std::ranges::find_if(shards_, [&](const ShardSpec& s) { return s.nodes.matches(node.labels); });
  return shard != shards_.end() ? shard->name : kDefaultShard;
}

PoolId NodeTable::pool_of(const Pool& pool) const {
  const auto found = std::ranges::find(pools_, pool);
  return found != pools_.end() ? static_cast<PoolId>(found - pools_.begin() + 1) : kWholeCluster;
}

Pools NodeTable::pools_of(const NodeInfo& node) const {
  Pools pools;
  if (pools_.empty()) return pools;
  pools.add(pool_of({Pool::Kind::kShard, shard_of(node)}));
  pools.add(pool_of({Pool::Kind::kGpuModel, node.labels.value(model_label_)}));
  return pools;
}

void NodeTable::assign_pools(Node& node) {
  node.shard = shard_of(node);
  node.pools = pools_of(node);
  journal_.record(node.id);
}

void NodeTable::count_in_totals(const Node& node, int sign) {
  ++version_;
  image_bytes_.clear();
  count_ += sign;
  for (PoolId pool : node.pools) capacity_[pool].add(node.allocatable, sign);
  lanes_[node.pools] += sign;
  if (lanes_[node.pools] == 0) lanes_.erase(node.pools);
  if (node.gpu_memory > 0) gpu_memories_[node.gpu_memory] += sign;
  std::erase_if(gpu_memories_, [](const auto& size) { return size.second == 0; });
  soft_taints_ += sign * std::ranges::count(node.taints, Effect::kPreferNoSchedule, &Taint::effect);
  for (const NodeImage& image : node.images) {
    int& nodes = image_counts_[image.name];
    nodes += sign;
    if (nodes == 0) image_counts_.erase(image.name);
  }
}

Node& NodeTable::ensure(const Name& name) {
  Node*& node = named_[name];
  if (node != nullptr) return *node;
  if (free_slots_.empty()) {
    free_slots_.push_back(slots());
    slots_.push_back(std::make_unique<Node>());
    sorted_ = false;
    domains_.clear();
  }
  node = slots_[free_slots_.back()].get();
  node->id = free_slots_.back();
  node->name = name;
  free_slots_.pop_back();
  journal_.record(node->id);
  return *node;
}

void NodeTable::add_pod(Node& node, Pod& pod) {
  node.pods.push_back(&pod);
  if (pod.departing()) pod.add_footprint(node.leaving);
  node.nominated += pod.nominated ? 1 : 0;
  node.requested.add(pod.shape->requests);
  node.scoring_requested.add(pod.shape->scoring_requests);
  if (pod.shape->shares_devices()) recount_shared_gpus(node);
  journal_.record(node.id);
}

void NodeTable::remove_pod(Node& node, Pod& pod) {
  std::erase(node.pods, &pod);
  if (pod.departing()) pod.add_footprint(node.leaving, -1);
  node.nominated -= pod.nominated ? 1 : 0;
  node.requested.add(pod.shape->requests, -1);
  node.scoring_requested.add(pod.shape->scoring_requests, -1);
  if (pod.shape->shares_devices()) recount_shared_gpus(node);
  journal_.record(node.id);
}

void NodeTable::collect(Node& node) {
  if (node.exists || !node.pods.empty() || node.name.empty()) return;
  named_.erase(node.name);
  node.name = Name();
  free_slots_.push_back(node.id);
}

}  // namespace muster
