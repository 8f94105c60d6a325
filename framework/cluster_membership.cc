// Enters a pod in all that the Cluster derives from it, and takes it out again: its gang, queue, node and
// shape.

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "framework/cluster.h"

namespace muster {
namespace {

bool is_declared(const Cluster& cluster, const Name& queue_name) {
  const Queue* queue = queue_name.empty() ? nullptr : cluster.find_queue(queue_name);
  return queue != nullptr && queue->declared;
}

bool is_closed(const Cluster& cluster, const Name& queue_name, const Name& ns) {
  const Queue* queue = cluster.find_queue(queue_name);
  return queue != nullptr && !queue->is_open_to(ns);
}

}  // namespace

Name Cluster::named_queue(const Pod& pod) const {
  if (!pod.queue_name.empty() && !pod.queue_is_default) return pod.queue_name;
  if (is_declared(*this, pod.queue_if_declared)) return pod.queue_if_declared;
  const auto ns = namespaces_.find(pod.ref.ns);
  return ns != namespaces_.end() ? ns->second.value(kQueueLabel) : Name();
}

Name Cluster::home_queue(const Name& ns) const {
  const auto labels = namespaces_.find(ns);
  for (const Name& name : {labels != namespaces_.end() ? labels->second.value(kQueueLabel) : Name(), ns}) {
    if (!name.empty() && !is_closed(*this, name, ns)) return name;
  }
  return Name(absl::StrCat(ns, "/unadmitted"));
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
    // A tenant's pod cannot leave the queue where it started, so it is moved if that is renamed or removed.
    const bool stranded = !pod.admitted_as.empty() && !is_declared(*this, queue_name);
    // No turn admits a pod that is relabelled on its node, or created there.
    if (!pod.bound_node.empty() && (stranded || is_closed(*this, queue_name, pod.ref.ns)))
      queue_name = home_queue(pod.ref.ns);
  } else {
    pod.gang = nullptr;
    const Name& named =
        pod.queue_name.empty() || pod.queue_is_default ? pod.queue_if_declared : pod.queue_name;
    if (is_declared(*this, named) && !is_closed(*this, named, pod.ref.ns)) queue_name = named;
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
