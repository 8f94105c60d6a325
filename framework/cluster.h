// Everything the scheduler knows, kept up to date one Change at a time. One thread owns it.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "framework/change.h"
#include "framework/demand_tally.h"
#include "framework/gang.h"
#include "framework/news.h"
#include "framework/node_table.h"
#include "framework/pod_counts.h"
#include "framework/pod_table.h"
#include "framework/queue_tree.h"

namespace muster {

// When a queue's use is taken: now, once its departing pods have gone, or with none of its pods running.
enum class Horizon { kNow, kOnceLeft, kIdle };

class Cluster {
 public:
  explicit Cluster(Policy policy);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  void apply(Change change);
  // What would fill a new Cluster with all of this one but its pods, budgets and Declarations.
  std::vector<Change> contents() const;
  void set_policy(Policy policy);
  // Takes a planned or nominated pod off its node again, to wait.
  void release(Pod& pod);
  // A bound pod's eviction was decided, or called off. It holds its room until it is gone all the same.
  void condemn(Pod& pod);
  void pardon(Pod& pod, bool refunds_budgets = true);
  // Stops counting an eviction against budgets whose statuses never showed it.
  void forget_eviction(const PodRef& pod) { budgets_.refund(pod, news_); }
  // Stops counting on the pods that have outlived their grace period, or their sharers, by a minute.
  void mark_overdue(absl::Time now);
  absl::Time next_overdue() const;
  // What the cycle has found out. See the fields of Pod and Queue.
  void set_prospects(Pod& pod, const Pools& home, bool futile);
  void set_spare(Gang& gang, bool spare);
  void set_recent_use(std::map<Name, Amounts<double>> shares) {
    queues_.set_recent_use(std::move(shares), news_);
  }
  // Renews demand() if enough pods have come and gone. The first call that finds GPUs counts all pods.
  void learn_demand();
  // Keeps to another Cluster's Demand from now on.
  void adopt_demand(Demand demand);
  void wake(const Gang* gang) {
    if (gang != nullptr) news_.gangs.push_back(gang->id);
  }
  void wake(const Gang& gang) { wake(&gang); }
  void announce(const Topic& topic) { news_.announce(topic); }
  News take_news() { return std::exchange(news_, {}); }
  bool has_news() const { return !news_.empty(); }

  const Policy& policy() const { return policy_; }
  const NodeTable& nodes() const { return nodes_; }
  const Topic& nodes_changed() const { return nodes_changed_; }
  // A binding has shown, or a bound pod has changed or gone.
  const Topic& bound_pods_changed() const { return bound_pods_changed_; }
  // Of the pods on nodes.
  bool any_priority_below(int32_t priority) const {
    return !priorities_.empty() && priorities_.begin()->first < priority;
  }
  const absl::flat_hash_set<const Pod*>& nominated() const { return nominated_; }
  const Topic& last_hold_ended() const { return last_hold_ended_; }
  const PodCounts& counts() const { return counts_; }
  const Demand& demand() const { return demand_; }
  // Changes whenever scores that read demand() may.
  uint64_t demand_version() const { return demand_version_; }
  const Storage& storage() const { return storage_; }
  const Devices& devices() const { return devices_; }
  const Workloads& workloads() const { return workloads_; }
  const Budgets& budgets() const { return budgets_; }
  const Declarations& declarations() const { return declarations_; }
  // Null while there is none.
  const Telemetry* telemetry() const { return telemetry_.get(); }
  // Announced when a verdict changes, and not when only a value does.
  const Topic& telemetry_changed() const { return telemetry_changed_; }
  Horizon horizon() const { return horizon_; }
  const PodTable& pods() const { return pods_; }
  const auto& queues() const { return queues_.by_name(); }
  const QueueTree& queue_tree() const { return queues_; }
  // What counts against a limit, at the Horizon that the cycle asks about.
  Exact use_of(const Queue& queue, PoolId pool, const Name& resource) const;
  // What the pod comes to in its queue, with the fewest GPUs that its claims would add.
  Load load_of(const Pod& pod) const;
  // What the nodes and their device slices offer.
  Usage capacity(PoolId pool = kWholeCluster) const;
  Pod* find_pod(std::string_view uid) const;
  Gang* find_gang(GangId id) const;
  const Queue* find_queue(const Name& name) const { return queues_.find(name); }

  // Whether the gang has started, or a write for one of its members has landed, and it is below its minimum.
  bool half_bound(const Census& census) const;
  // The queue that the pod or its namespace names. Empty if neither does.
  Name named_queue(const Pod& pod) const;
  bool reads_namespaces() const { return reads_namespaces_; }
  bool has_namespace(const Name& name) const { return namespaces_.contains(name); }
  // False if RuntimeClasses cannot be read: the copy that admission put in each pod then holds.
  bool lacks_runtime_class(const Name& name) const {
    return reads_runtime_classes_ && !runtime_classes_.contains(name);
  }

 private:
  friend class Foresight;
  friend class Transaction;

  static constexpr absl::Duration kOverdueAfter = absl::Minutes(1);

  // Hashes and compares the shapes themselves.
  struct ByShape {
    using Pointer = std::shared_ptr<const Shape>;
    size_t operator()(const Pointer& shape) const { return absl::HashOf(*shape); }
    bool operator()(const Pointer& a, const Pointer& b) const { return *a == *b; }
  };

  void declare(DeclarationChange& change);
  void observe(std::shared_ptr<const Telemetry> latest);
  void set(PodInfo info);
  bool absorb(Pod& pod, const PodInfo& info);
  void remove(const PodInfo& info);
  void replace(std::vector<PodInfo> all);
  void set(NodeInfo info);
  void remove(const NodeInfo& info);
  void replace(std::vector<NodeInfo> all);
  void set(NamespaceInfo info);
  void remove(const NamespaceInfo& info);
  void replace(std::vector<NamespaceInfo> all);
  void set(RuntimeClassInfo info);
  void remove(const RuntimeClassInfo& info);
  void replace(std::vector<RuntimeClassInfo> all);

  // Takes `pods` out of everything derived from them, runs `change`, and puts them back.
  void rederive(std::vector<Pod*> pods, auto change);
  std::vector<Pod*> pods_where(auto wanted) const;
  std::vector<Pod*> pods_in(const Name& ns) const;

  // The gang and queue, on a node or not.
  void join(Pod& pod);
  // For a running pod that names a queue which is closed to its namespace.
  Name home_queue(const Name& ns) const;
  void leave(Pod& pod);
  Gang& gang_for(const Pod& pod);
  void collect_gang(const Gang* gang);
  // Everything that counts a pod, on a node or waiting with none. Between the two it may change.
  void attach(Pod& pod, Node* node);
  void detach(Pod& pod);
  void recount(Pod& pod, auto change) {
    Node* const node = pod.node;
    detach(pod);
    change();
    attach(pod, node);
  }
  int64_t share_of(const Pod& pod) const;
  // Tells the reservation pods on the node whether they have sharers, outside any Transaction.
  void review_keepers(Node* node);
  void mark_lingering_keepers(absl::Time now);
  // A pod that looks like a reservation pod is one only in a namespace for those.
  void vet_keeper(PodInfo& pod) const;
  std::shared_ptr<const Shape> intern(std::shared_ptr<const Shape> shape);

  Policy policy_;
  News news_;
  NodeTable nodes_;
  Topic nodes_changed_;
  Topic bound_pods_changed_;
  std::map<int32_t, int> priorities_;  // How many pods on nodes have each.
  absl::flat_hash_set<const Pod*> nominated_;
  Topic last_hold_ended_;
  NamespaceLabels namespaces_;
  bool reads_namespaces_ = false;
  absl::flat_hash_map<Name, Labels> runtime_classes_;
  bool reads_runtime_classes_ = false;
  PodCounts counts_{nodes_, namespaces_};
  Storage storage_;
  Devices devices_;
  Workloads workloads_;
  Budgets budgets_;
  Declarations declarations_;
  std::shared_ptr<const Telemetry> telemetry_;
  Topic telemetry_changed_;
  DemandTally tally_;
  Demand demand_;
  uint64_t demand_version_ = 0;
  bool demand_adopted_ = false;

  PodTable pods_;
  absl::flat_hash_map<Name, absl::flat_hash_set<Pod*>> pods_by_namespace_;
  QueueTree queues_;
  Horizon horizon_ = Horizon::kNow;
  std::set<std::pair<absl::Time, Pod*>> terminating_;  // By the end of their grace. None is overdue.
  std::map<std::string, absl::Time>
      abandoned_;  // By UID: since when, or the infinite past until a cycle says.
  absl::flat_hash_map<GangId, std::unique_ptr<Gang>> gangs_;
  absl::flat_hash_map<std::tuple<Name, Name, Name>, Gang*> named_gangs_;  // By namespace, name and run.
  GangId last_gang_id_ = 0;
  absl::flat_hash_set<std::shared_ptr<const Shape>, ByShape, ByShape> shapes_;
  size_t collect_shapes_at_ = 0;
};

}  // namespace muster
