#include "scheduler/controllers/stand_in_demand.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include <absl/container/flat_hash_map.h>

#include "framework/gpu_ledger.h"

namespace muster {
namespace {

using kube::Json;

bool lacks_room(const Pod& pod, bool serves_all_shards) {
  const Wait* wait = pod.reported.get();
  if (wait == nullptr && serves_all_shards && pod.revision.condition) wait = &*pod.revision.condition;
  return pod.waiting() && wait != nullptr && wait->reason == Wait::Reason::kUnschedulable &&
         wait->nominated_node.empty();
}

// Only what decides which nodes the pod may use. Its shard's selector joins its affinity.
Shape placement_of(const Pod& pod, const Cluster& cluster) {
  const Shape& shape = *pod.shape;
  Shape placement{.node_selector = shape.node_selector,
                  .node_affinity = shape.node_affinity,
                  .tolerations = shape.tolerations};
  for (const auto& [key, value] : shape.runtime_class_selector) placement.node_selector.set(key, value);
  const auto shard = std::ranges::find(cluster.policy().shards, pod.shard_name, &ShardSpec::name);
  if (shard == cluster.policy().shards.end() || shard->nodes.requirements.empty()) return placement;
  if (!placement.node_affinity) placement.node_affinity = NodeSelector{{NodeTerm()}};
  for (NodeTerm& term : placement.node_affinity->terms)
    term.labels.requirements.append_range(shard->nodes.requirements);
  return placement;
}

Json requirements_json(const std::vector<Requirement>& requirements) {
  constexpr std::array kOperators = {"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"};
  Json list = Json::Array();
  for (const Requirement& requirement : requirements) {
    Json item = Json::Object{{"key", requirement.key.text()},
                             {"operator", kOperators.at(std::to_underlying(requirement.op))}};
    for (const Name& value : requirement.values) item["values"].push_back(value.text());
    list.push_back(std::move(item));
  }
  return list;
}

Json placement_json(const Shape& placement) {
  constexpr std::array kEffects = {"", "NoSchedule", "PreferNoSchedule", "NoExecute"};
  Json spec = Json::Object();
  for (const auto& [key, value] : placement.node_selector) spec["nodeSelector"][key.text()] = value.text();
  const NodeSelector affinity = placement.node_affinity.value_or(NodeSelector());
  for (const NodeTerm& term : affinity.terms) {
    spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
        .push_back(Json::Object{{"matchExpressions", requirements_json(term.labels.requirements)},
                                {"matchFields", requirements_json(term.name)}});
  }
  for (const Toleration& toleration : placement.tolerations) {
    spec["tolerations"].push_back(
        Json::Object{{"key", toleration.key.text()},
                     {"operator", toleration.any_value ? "Exists" : "Equal"},
                     {"value", toleration.value.text()},
                     {"effect", kEffects.at(std::to_underlying(toleration.effect))}});
  }
  return spec;
}

// What a new node for some pods may be like, going by the nodes that they could use now.
class LikelyNode {
 public:
  LikelyNode(const Cluster& cluster, const Shape& placement) {
    for (const Node* node : cluster.nodes().by_name()) {
      if (node->allocatable[kSharedGpu] == 0 || !placement.selects(node->name, node->labels)) continue;
      if (node->gpu_memory > 0) gpu_memories_.insert(node->gpu_memory);
      largest_ = std::max(largest_, {node->allocatable[kCpu], node->allocatable[kMemory]});
    }
  }

  // On the smallest device that holds it.
  int64_t size_of(const GpuShare& share) const {
    if (gpu_memories_.empty()) return size_on(share, kAssumedGpuMemory);
    const auto fitting = gpu_memories_.lower_bound(share.bytes);
    return fitting == gpu_memories_.end() ? kWholeGpu : size_on(share, *fitting);
  }

  // An autoscaler adds nothing for a pod that no node could hold. A tenth is left for DaemonSets.
  bool holds(int64_t gpus, Int128 cpu, Int128 memory) const {
    if (largest_.first == 0) return cpu <= gpus * kAssumedCpuPerGpu && memory <= gpus * kAssumedMemoryPerGpu;
    return cpu <= largest_.first - largest_.first / 10 && memory <= largest_.second - largest_.second / 10;
  }

 private:
  std::set<int64_t> gpu_memories_;
  std::pair<int64_t, int64_t> largest_;  // Cpu and memory.
};

struct ShareToPack {
  int64_t devices = 0;
  int64_t size = 0;
  int64_t cpu = 0;
  int64_t memory = 0;

  auto operator<=>(const ShareToPack&) const = default;
};

// First fit decreasing. A bin has as many devices as its first sharer asks for.
std::vector<StandIn> pack_shares(const Json& placement, const LikelyNode& node,
                                 const std::vector<const Pod*>& pods) {
  std::vector<ShareToPack> shares;
  for (const Pod* pod : pods) {
    const Shape& shape = *pod->shape;
    shares.emplace_back(shape.share.devices, node.size_of(shape.share), shape.requests[kCpu],
                        shape.requests[kMemory]);
  }
  std::ranges::sort(shares, std::greater());
  std::vector<StandIn> bins;
  std::vector<std::vector<int64_t>> left;  // On each device of each bin, in rising order.
  for (const ShareToPack& share : shares) {
    const auto takes_it = [&](size_t i) {
      return left[i][left[i].size() - share.devices] >= share.size &&
             node.holds(bins[i].gpus, Int128{bins[i].cpu} + share.cpu, Int128{bins[i].memory} + share.memory);
    };
    size_t i = 0;
    while (i < bins.size() && !takes_it(i)) ++i;
    if (i == kMaxStandIns) continue;
    if (i == bins.size()) {
      bins.push_back({.placement = placement, .gpus = share.devices});
      left.emplace_back(share.devices, kWholeGpu);
    }
    bins[i].cpu += share.cpu;
    bins[i].memory += share.memory;
    for (int64_t& room : std::span(std::ranges::lower_bound(left[i], share.size), share.devices))
      room -= share.size;
    std::ranges::sort(left[i]);
  }
  return bins;
}

}  // namespace

std::vector<StandIn> stand_ins_for(const Cluster& cluster, std::span<const std::string> uids,
                                   bool serves_all_shards) {
  absl::flat_hash_map<Shape, std::vector<const Pod*>> alike;
  for (const std::string& uid : uids) {
    const Pod* pod = cluster.find_pod(uid);
    if (pod != nullptr && pod->shape->share.devices > 0 && lacks_room(*pod, serves_all_shards))
      alike[placement_of(*pod, cluster)].push_back(pod);
  }
  std::map<std::string, const Shape*> in_order;
  for (const auto& [placement, pods] : alike) in_order[placement_json(placement).dump()] = &placement;

  std::vector<std::vector<StandIn>> sets;
  for (const auto& [text, placement] : in_order) {
    if (sets.size() == kMaxStandIns) break;
    sets.push_back(
        pack_shares(placement_json(*placement), LikelyNode(cluster, *placement), alike.at(*placement)));
  }
  // In turns, so that one long line does not hide the others from the autoscaler.
  std::vector<StandIn> stand_ins;
  for (size_t turn = 0; turn < kMaxStandIns; ++turn) {
    for (std::vector<StandIn>& set : sets) {
      if (turn < set.size() && stand_ins.size() < kMaxStandIns) stand_ins.push_back(std::move(set[turn]));
    }
  }
  return stand_ins;
}

}  // namespace muster
