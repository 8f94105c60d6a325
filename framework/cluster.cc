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

// The keys of `known` that no object in `all` is named by.
template <typename Info>
std::vector<Name> names_gone(const absl::flat_hash_map<Name, Labels>& known, const std::vector<Info>& all) {
  absl::flat_hash_set<Name> gone;
  for (const auto& [name, labels] : known) gone.insert(name);
  for (const Info& info : all) gone.erase(info.name);
  return {gone.begin(), gone.end()};
}

template <typename Info>
Replace<Info> labelled(const absl::flat_hash_map<Name, Labels>& known) {
  Replace<Info> list;
  for (const auto& [name, labels] : known) list.all.push_back({name, labels});
  return list;
}

bool is_declared(const Cluster& cluster, const Name& queue_name) {
  const Queue* queue = queue_name.empty() ? nullptr : cluster.find_queue(queue_name);
  return queue != nullptr && queue->declared;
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

Name Cluster::named_queue(const Pod& pod) const {
  if (!pod.queue_name.empty() && !pod.queue_is_default) return pod.queue_name;
  if (is_declared(*this, pod.queue_if_declared)) return pod.queue_if_declared;
  const auto ns = namespaces_.find(pod.ref.ns);
  return ns != namespaces_.end() ? ns->second.value(kQueueLabel) : Name();
}

std::vector<Pod*> Cluster::pods_where(auto wanted) const {
  std::vector<Pod*> pods;
  for (const auto& [uid, pod] : pods_) {
    if (wanted(*pod)) pods.push_back(pod.get());
  }
  return pods;
}

std::vector<Pod*> Cluster::pods_in(const Name& ns) const {
  const auto found = pods_by_namespace_.find(ns);
  if (found == pods_by_namespace_.end()) return {};
  return {found->second.begin(), found->second.end()};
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

// Most updates are a kubelet's, or show a binding that was planned. They change nothing that is derived.
bool Cluster::absorb(Pod& pod, const PodInfo& info) {
  const bool renominated = pod.revision.nominated_node != info.revision.nominated_node;
  const bool confirmed = pod.planned() && info.bound_node == pod.node->name;
  pod.revision = info.revision;
  if (confirmed) {
    pod.bound_node = info.bound_node;
    pod.bound_at = info.bound_at;
    news_.announce(bound_pods_changed_);
  }
  // A pod that shows the nomination that it was given has nothing new to think about.
  const bool as_told = pod.nominated && !pod.reserved && pod.revision.nominated_node == pod.node->name;
  if ((confirmed && !pod.gang_name.empty()) || (renominated && pod.waiting() && !as_told)) wake(pod.gang);
  return static_cast<const PodInfo&>(pod) == info;
}

void Cluster::set(PodInfo info) {
  if (info.keeps_gpu) vet_keeper(info);
  info.shape = intern(std::move(info.shape));
  if (info.membership) declarations_.resolve(info);
  std::unique_ptr<Pod>& slot = pods_[info.ref.uid];
  const bool known = slot != nullptr;
  if (!known) slot = std::make_unique<Pod>();
  Pod& pod = *slot;
  if (known && absorb(pod, info)) return;
  Node* const old_node = pod.node;
  const bool was_unbound = pod.bound_node.empty();
  if (known) {
    if (info.phase != Pod::Phase::kLive) tally_.count_ending(pod);
    detach(pod);
    leave(pod);
  }
  static_cast<PodInfo&>(pod) = std::move(info);
  if (!known && !pod.placeholder) tally_.count_arrival(pod);
  join(pod);

  const bool live = pod.phase == Pod::Phase::kLive;
  Node* node = nullptr;
  if (!pod.bound_node.empty()) {
    if (live) node = &nodes_.ensure(pod.bound_node);
    news_.announce(bound_pods_changed_);
  } else if (live && was_unbound && !pod.terminating) {
    node = old_node;  // Its binding may be on the way.
  }
  if (!pod.gpus.empty()) pod.reservation.gpus.clear();
  if (!pod.cards.empty()) pod.reservation.cards.clear();
  if (!pod.keeps_gpu) pod.goes_with_sharers = pod.abandoned = false;
  if (node != old_node || (pod.nominated && !pod.bound_node.empty())) {
    pod.reservation = {};
    pod.nominated = pod.reserved = false;
  }
  attach(pod, node);
  if (pod.shape->share.devices > 0) review_keepers(node != nullptr ? node : old_node);
  if (old_node != nullptr) nodes_.collect(*old_node);
  if (pod.condemned && (pod.terminating || !live)) budgets_.saw_leave(pod.ref);
}

void Cluster::remove(const PodInfo& info) {
  Pod* pod = find_pod(info.ref.uid);
  if (pod == nullptr) return;
  Node* const node = pod->node;
  if (!pod->placeholder) tally_.count_ending(*pod);
  detach(*pod);
  if (node != nullptr) {
    if (pod->shape->share.devices > 0) review_keepers(node);
    nodes_.collect(*node);
    news_.announce(bound_pods_changed_);
  }
  if (pod->condemned) budgets_.saw_leave(pod->ref);
  leave(*pod);
  collect_gang(pod->gang);
  pods_.erase(pods_.find(info.ref.uid));
}

void Cluster::replace(std::vector<PodInfo> all) {
  absl::flat_hash_set<std::string_view> listed;
  for (const PodInfo& info : all) listed.insert(info.ref.uid);
  for (const Pod* pod :
       pods_where([&](const Pod& p) { return !listed.contains(p.ref.uid) && !p.placeholder; }))
    remove(*pod);
  for (PodInfo& info : all) set(std::move(info));
}

void Cluster::release(Pod& pod) {
  Node& node = *pod.node;
  detach(pod);
  pod.reservation = {};
  pod.nominated = pod.reserved = false;
  attach(pod, nullptr);
  nodes_.collect(node);
  wake(pod.gang);
}

// Others may now wait for what is left of its room.
void Cluster::condemn(Pod& pod) {
  recount(pod, [&] { pod.condemned = true; });
  budgets_.spend(pod);
  wake(pod.gang);
}

// Whoever counted on its leaving has to think again.
void Cluster::pardon(Pod& pod) {
  recount(pod, [&] { pod.condemned = false; });
  budgets_.refund(pod.ref, news_);
  wake(pod.gang);
}

absl::Time Cluster::next_overdue() const {
  absl::Time since = terminating_.empty() ? absl::InfiniteFuture() : terminating_.begin()->first;
  for (const absl::Time abandoned : abandoned_ | std::views::values) since = std::min(since, abandoned);
  return since + kOverdueAfter;
}

void Cluster::mark_overdue(absl::Time now) {
  mark_lingering_keepers(now);
  while (next_overdue() <= now) {
    Pod& pod = *terminating_.extract(terminating_.begin()).value().second;
    recount(pod, [&] { pod.overdue = true; });
  }
}

void Cluster::set_prospects(Pod& pod, const Pools& home, bool futile) {
  if (pod.node == nullptr && pod.shape->share.bytes > 0 && pod.gpu_share != share_of(pod))
    recount(pod, [] {});
  if (pod.home == home && pod.futile == futile) return;
  // Neither counts while the pod is on a node.
  if (pod.node == nullptr) queues_.count(pod, -1, news_);
  pod.home = home;
  pod.futile = futile;
  if (pod.node == nullptr) queues_.count(pod, 1, news_);
}

void Cluster::set_spare(Gang& gang, bool spare) {
  News unheard;  // Only the order of eviction changes.
  for (Pod* pod : gang.members) {
    if (pod->spare == spare) continue;
    queues_.count(*pod, -1, unheard);
    pod->spare = spare;
    queues_.count(*pod, 1, unheard);
  }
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
  absl::flat_hash_set<Name> gone;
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

void Cluster::join(Pod& pod) {
  pods_by_namespace_[pod.ref.ns].insert(&pod);
  if (pod.membership) declarations_.track(pod, 1);
  // The old gang outlives leave(), so that a gang whose only member changes keeps its identity.
  const Gang* old_gang = pod.gang;
  Name queue_name;
  if (std::ranges::contains(policy_.scheduler_names, pod.scheduler)) {
    pod.gang = &gang_for(pod);
    pod.gang->members.push_back(&pod);
    wake(pod.gang);
    queue_name = named_queue(pod);
    if (queue_name.empty()) queue_name = pod.queue_is_default ? pod.queue_name : pod.ref.ns;
  } else {
    pod.gang = nullptr;
    const Name& named =
        pod.queue_name.empty() || pod.queue_is_default ? pod.queue_if_declared : pod.queue_name;
    if (is_declared(*this, named)) queue_name = named;
  }
  if (old_gang != pod.gang) {
    pod.spare = false;
    collect_gang(old_gang);
  }
  if (!queue_name.empty()) pod.queue = &queues_.enter(queue_name);
  pod.overdue = pod.overdue && (pod.terminating || pod.abandoned);
  if (pod.terminating && !pod.overdue) terminating_.emplace(pod.grace_ends, &pod);
}

void Cluster::leave(Pod& pod) {
  if (pod.membership) declarations_.track(pod, -1);
  const auto neighbours = pods_by_namespace_.find(pod.ref.ns);
  neighbours->second.erase(&pod);
  if (neighbours->second.empty()) pods_by_namespace_.erase(neighbours);
  if (pod.gang != nullptr) std::erase(pod.gang->members, &pod);
  wake(pod.gang);
  if (pod.terminating) terminating_.erase({pod.grace_ends, &pod});
  if (pod.queue != nullptr) queues_.leave(*pod.queue);
  pod.queue = nullptr;
}

Gang& Cluster::gang_for(const Pod& pod) {
  const std::tuple key(pod.ref.ns, pod.gang_name, pod.gang_run);
  if (pod.gang != nullptr && std::tie(pod.gang->ns, pod.gang->name, pod.gang->run) == key) return *pod.gang;
  if (const auto found = named_gangs_.find(key); found != named_gangs_.end()) return *found->second;
  const GangId id = ++last_gang_id_;
  Gang& gang = *(gangs_[id] = std::make_unique<Gang>(id, pod.ref.ns, pod.gang_name, pod.gang_run));
  if (!gang.name.empty()) named_gangs_[key] = &gang;
  return gang;
}

void Cluster::collect_gang(const Gang* gang) {
  if (gang == nullptr || !gang->members.empty()) return;
  named_gangs_.erase(std::tuple(gang->ns, gang->name, gang->run));
  gangs_.erase(GangId{gang->id});
}

void Cluster::attach(Pod& pod, Node* node) {
  pod.node = node;
  pod.gpu_share = pod.shape->share.devices > 0 ? share_of(pod) : 0;
  queues_.count(pod, 1, news_);
  if (node == nullptr) return;
  nodes_.add_pod(*node, pod);
  ++priorities_[pod.priority];
  if (pod.nominated) nominated_.insert(&pod);
  counts_.count(pod, 1, news_);
  storage_.count(pod, 1, news_);
  devices_.count(pod, 1, news_);
}

void Cluster::detach(Pod& pod) {
  queues_.count(pod, -1, news_);
  if (pod.node == nullptr) return;
  devices_.count(pod, -1, news_);
  storage_.count(pod, -1, news_);
  counts_.count(pod, -1, news_);
  if (pod.nominated && nominated_.erase(&pod) > 0 && nominated_.empty()) news_.announce(last_hold_ended_);
  if (--priorities_[pod.priority] == 0) priorities_.erase(pod.priority);
  nodes_.remove_pod(*pod.node, pod);
  news_.freed.push_back(pod.node->id);
  pod.node = nullptr;
}

std::shared_ptr<const Shape> Cluster::intern(std::shared_ptr<const Shape> shape) {
  if (!shape->runtime_class.empty()) {
    auto resolved = std::make_shared<Shape>(*shape);
    const auto live = runtime_classes_.find(shape->runtime_class);
    resolved->runtime_class_selector = live != runtime_classes_.end() ? live->second : Labels();
    shape = std::move(resolved);
  }
  const bool kept =
      shape->share.devices > 0 && policy_.gpu_sharing.mode == GpuSharingPolicy::Mode::kReservationPods;
  if (shape->share.kept != kept) {
    auto resolved = std::make_shared<Shape>(*shape);
    resolved->share.kept = kept;
    shape = std::move(resolved);
  }
  if (shapes_.size() >= collect_shapes_at_) {
    absl::erase_if(shapes_, [](const auto& kept) { return kept.use_count() == 1; });
    collect_shapes_at_ = 2 * shapes_.size() + 64;
  }
  return *shapes_.insert(std::move(shape)).first;
}

}  // namespace muster
