#include "framework/cluster.h"

#include <algorithm>
#include <ranges>

#include <absl/functional/overload.h>

#include "framework/gpu_ledger.h"

namespace muster {
namespace {

template <typename Map, typename Key>
auto* find_owned(const Map& map, const Key& key) {
  const auto found = map.find(key);
  return found != map.end() ? found->second.get() : nullptr;
}

// The order of a hash table differs from run to run, and would show in the order of a gang's members.
std::vector<Pod*> in_order_of_uid(std::vector<Pod*> pods) {
  std::ranges::sort(pods, {}, [](const Pod* pod) { return std::string_view(pod->ref.uid); });
  return pods;
}

// The keys of `known` that no object in `all` is named by.
template <typename Info>
std::vector<Name> names_gone(const absl::flat_hash_map<Name, Labels>& known, const std::vector<Info>& all) {
  absl::flat_hash_set<Name> gone;
  for (const auto& [name, labels] : known) gone.insert(name);
  for (const Info& info : all) gone.erase(info.name);
  std::vector<Name> names(gone.begin(), gone.end());
  std::ranges::sort(names);
  return names;
}

template <typename Info>
Replace<Info> labelled(const absl::flat_hash_map<Name, Labels>& known) {
  Replace<Info> list;
  for (const auto& [name, labels] : known) list.all.push_back({name, labels});
  return list;
}

}  // namespace

Cluster::Cluster(Policy policy) { set_policy(std::move(policy)); }

void Cluster::apply(Change change) {
  std::visit(absl::Overload{[&](StorageChange& part) { storage_.apply(std::move(part), news_); },
                            [&](DeviceChange& part) { devices_.apply(std::move(part), news_); },
                            [&](WorkloadChange& part) { workloads_.apply(part, news_); },
                            [&](BudgetChange& part) { budgets_.apply(std::move(part), news_); },
                            [&](DeclarationChange& part) { declare(part); },
                            [&](TelemetryChange& part) { observe(std::move(part.latest)); },
                            [&]<typename Info>(Set<Info>& one) { set(std::move(one.info)); },
                            [&]<typename Info>(Remove<Info>& one) { remove(one.info); },
                            [&]<typename Info>(Replace<Info>& kind) { replace(std::move(kind.all)); }},
             change);
  counts_.collect();
}

std::vector<Change> Cluster::contents() const {
  Replace<NodeInfo> nodes;
  for (const Node* node : nodes_.by_name()) nodes.all.push_back(*node);
  std::vector<Change> changes;
  changes.emplace_back(std::move(nodes));
  if (reads_namespaces_) changes.emplace_back(labelled<NamespaceInfo>(namespaces_));
  if (reads_runtime_classes_) changes.emplace_back(labelled<RuntimeClassInfo>(runtime_classes_));
  changes.append_range(storage_.contents() | std::views::as_rvalue);
  changes.append_range(devices_.contents() | std::views::as_rvalue);
  changes.append_range(workloads_.contents() | std::views::as_rvalue);
  if (telemetry_ != nullptr) changes.emplace_back(TelemetryChange{telemetry_});
  return changes;
}

void Cluster::observe(std::shared_ptr<const Telemetry> latest) {
  if (telemetry_ == nullptr || !latest->rules_as(*telemetry_)) news_.announce(telemetry_changed_);
  telemetry_ = std::move(latest);
}

void Cluster::declare(DeclarationChange& change) {
  const Declarations::Effect effect = declarations_.apply(change);
  if (effect.queues_changed) set_policy(policy_);
  for (const std::string& uid : effect.pods) set(PodInfo(*find_pod(uid)));
}

void Cluster::learn_demand() {
  if (demand_adopted_) return;
  if (!tally_.started()) {
    if (gpus_in(nodes_.capacity()) == 0) return;
    std::vector<const Pod*> pods;
    pods.reserve(pods_.size());
    for (const auto& [uid, pod] : pods_) pods.push_back(pod.get());
    tally_.start(pods);
  }
  if (!tally_.due(nodes_)) return;
  const bool was_ready = demand_.ready();
  demand_ = tally_.conclude(nodes_);
  if (was_ready || demand_.ready()) ++demand_version_;
}

void Cluster::adopt_demand(Demand demand) {
  demand_ = std::move(demand);
  for (const Node* node : nodes_.by_name()) demand_.note(*node);
  demand_adopted_ = true;
  ++demand_version_;
}

Pod* Cluster::find_pod(std::string_view uid) const { return find_owned(pods_, uid); }

Gang* Cluster::find_gang(GangId id) const { return find_owned(gangs_, id); }

Exact Cluster::use_of(const Queue& queue, PoolId pool, const Name& resource) const {
  const Books& books = queue.books(pool);
  if (horizon_ == Horizon::kIdle) return 0;
  return books.used[resource] - (horizon_ == Horizon::kOnceLeft ? books.leaving[resource] : Exact());
}

Load Cluster::load_of(const Pod& pod) const {
  Load load;
  load.add(pod.load());
  if (!pod.claims.empty()) load.add(devices_.gpus_wanted(pod));
  return load;
}

Usage Cluster::capacity(PoolId pool) const {
  Usage capacity = nodes_.capacity(pool);
  if (pool == kWholeCluster) capacity.add(devices_.capacity());
  return capacity;
}

bool Cluster::half_bound(const Census& census) const {
  auto begun = [&](const Pod* pod) { return storage_.begun(*pod) || devices_.begun(*pod); };
  return census.missing() > 0 &&
         (census.placed + census.succeeded > 0 || std::ranges::any_of(census.waiting, begun));
}

std::vector<Pod*> Cluster::pods_where(auto wanted) const {
  std::vector<Pod*> pods;
  for (const auto& [uid, pod] : pods_) {
    if (wanted(*pod)) pods.push_back(pod.get());
  }
  return in_order_of_uid(std::move(pods));
}

std::vector<Pod*> Cluster::pods_in(const Name& ns) const {
  const auto found = pods_by_namespace_.find(ns);
  if (found == pods_by_namespace_.end()) return {};
  return in_order_of_uid({found->second.begin(), found->second.end()});
}

void Cluster::rederive(std::vector<Pod*> pods, auto change) {
  std::vector<Node*> nodes;
  for (Pod* pod : pods) {
    nodes.push_back(pod->node);
    detach(*pod);
    leave(*pod);
  }
  change();
  for (size_t i = 0; i < pods.size(); ++i) {
    pods[i]->shape = intern(pods[i]->shape);
    join(*pods[i]);
    attach(*pods[i], nodes[i]);
  }
}

void Cluster::set_policy(Policy policy) {
  rederive(pods_where([](const Pod&) { return true; }), [&] {
    policy_ = std::move(policy);
    std::vector<QueueSpec> specs = policy_.queues;
    specs.append_range(declarations_.queues());
    nodes_.divide(policy_.shards, policy_.sharing.gpu_model_label, specs);
    queues_.declare(specs, nodes_.pools());
    for (const auto& [uid, pod] : pods_) pod->home = {};
  });
  // No turn would ever end the hold of a pod that is now another scheduler's.
  for (Pod* pod : pods_where([](const Pod& p) { return p.nominated && p.gang == nullptr; })) release(*pod);
}

void Cluster::replace(std::vector<PodInfo> all) {
  absl::flat_hash_set<std::string_view> listed;
  for (const PodInfo& info : all) listed.insert(info.ref.uid);
  for (const Pod* pod :
       pods_where([&](const Pod& p) { return !listed.contains(p.ref.uid) && !p.placeholder; }))
    remove(*pod);
  for (PodInfo& info : all) set(std::move(info));
}

void Cluster::set(NodeInfo info) {
  const Node* old = nodes_.find(info.name);
  const bool recounted =
      old != nullptr && (old->pools != nodes_.pools_of(info) || old->gpu_memory != gpu_memory_of(info));
  rederive(recounted ? old->pods : std::vector<Pod*>(), [&] {
    const Name name = info.name;
    if (!nodes_.set(std::move(info))) return;
    demand_.note(*nodes_.find(name));
    news_.announce(nodes_changed_);
  });
}

void Cluster::remove(const NodeInfo& info) {
  Node* node = nodes_.find(info.name);
  if (node == nullptr) return;
  rederive(node->pools != Pools() ? node->pods : std::vector<Pod*>(), [&] {
    if (nodes_.remove(info.name)) news_.announce(nodes_changed_);
  });
  nodes_.collect(*node);
}

void Cluster::replace(std::vector<NodeInfo> all) {
  std::set<Name> gone;
  for (const Node* node : nodes_.by_name()) gone.insert(node->name);
  for (const NodeInfo& info : all) gone.erase(info.name);
  for (const Name& name : gone) remove(NodeInfo{.name = name});
  for (NodeInfo& info : all) set(std::move(info));
}

void Cluster::set(NamespaceInfo info) {
  if (const auto old = namespaces_.find(info.name); old != namespaces_.end() && old->second == info.labels)
    return;
  rederive(pods_in(info.name), [&] { namespaces_[info.name] = std::move(info.labels); });
}

void Cluster::remove(const NamespaceInfo& info) {
  rederive(pods_in(info.name), [&] { namespaces_.erase(info.name); });
}

void Cluster::replace(std::vector<NamespaceInfo> all) {
  if (!reads_namespaces_) {
    rederive(pods_where([](const Pod& pod) { return pod.waiting(); }), [&] { reads_namespaces_ = true; });
  }
  for (const Name& name : names_gone(namespaces_, all)) remove(NamespaceInfo{.name = name});
  for (NamespaceInfo& info : all) set(std::move(info));
}

void Cluster::set(RuntimeClassInfo info) {
  const auto old = runtime_classes_.find(info.name);
  if (old != runtime_classes_.end() && old->second == info.node_selector) return;
  rederive(pods_where([&](const Pod& pod) { return pod.shape->runtime_class == info.name; }),
           [&] { runtime_classes_[info.name] = std::move(info.node_selector); });
}

void Cluster::remove(const RuntimeClassInfo& info) {
  rederive(pods_where([&](const Pod& pod) { return pod.shape->runtime_class == info.name; }),
           [&] { runtime_classes_.erase(info.name); });
}

void Cluster::replace(std::vector<RuntimeClassInfo> all) {
  if (!reads_runtime_classes_) {
    rederive(pods_where([](const Pod& pod) { return pod.waiting(); }),
             [&] { reads_runtime_classes_ = true; });
  }
  for (const Name& name : names_gone(runtime_classes_, all)) remove(RuntimeClassInfo{.name = name});
  for (RuntimeClassInfo& info : all) set(std::move(info));
}

}  // namespace muster
