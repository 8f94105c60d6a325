#include "scheduler/cache/decode.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "scheduler/cache/constraints.h"
#include "scheduler/cache/device_kinds.h"
#include "scheduler/cache/pod_keys.h"
#include "scheduler/cache/requests.h"
#include "scheduler/cache/sharing_container.h"
#include "scheduler/cache/storage_kinds.h"

namespace muster {
namespace {

PodInfo::Phase phase_of(const wire::PodStatus& status) {
  if (status.phase == "Succeeded") return PodInfo::Phase::kSucceeded;
  return status.phase == "Failed" ? PodInfo::Phase::kFailed : PodInfo::Phase::kLive;
}

std::optional<Wait> condition_of(const wire::PodStatus& status) {
  for (const wire::PodCondition& condition : status.conditions) {
    if (condition.type != "PodScheduled" || condition.status != "False") continue;
    if (const auto reason = parse_reason(condition.reason))
      return Wait{*reason, condition.message, Name(status.nominated_node_name)};
  }
  return std::nullopt;
}

absl::Time binding_time(const wire::Pod& pod) {
  if (pod.spec.node_name.empty()) return absl::InfiniteFuture();
  for (const wire::PodCondition& condition : pod.status.conditions) {
    if (condition.type == "PodScheduled" && condition.status == "True" && condition.last_transition_time) {
      return *condition.last_transition_time;
    }
  }
  return pod.status.start_time.value_or(pod.metadata.creation_timestamp);
}

Owner controller_of(const kube::ObjectMeta& metadata) {
  const auto owner = std::ranges::find_if(metadata.owner_references, &kube::OwnerReference::controller);
  if (owner == metadata.owner_references.end()) return {};
  return {Name(owner->api_version), Name(owner->kind), Name(owner->name), Name(owner->uid)};
}

std::vector<Name> images_of(const wire::PodSpec& spec) {
  std::vector<Name> images;
  for (const auto* containers : {&spec.init_containers, &spec.containers}) {
    for (const wire::Container& container : *containers) {
      // A colon before the last slash belongs to the registry's port.
      const std::string& image = container.image;
      const bool versioned = image.find(':', image.rfind('/') + 1) != std::string::npos;
      images.push_back(versioned ? Name(image) : Name(image + ":latest"));
    }
  }
  return images;
}

std::vector<NodeImage> images_of(const wire::NodeStatus& status) {
  std::vector<NodeImage> images;
  for (const wire::ContainerImage& image : status.images) {
    for (const std::string& name : image.names) images.push_back({Name(name), image.size_bytes});
  }
  std::ranges::stable_sort(images, {}, &NodeImage::name);
  const auto repeats = std::ranges::unique(images, {}, &NodeImage::name);
  images.erase(repeats.begin(), repeats.end());
  return images;
}

Resources allocatable_of(const wire::NodeStatus& status) {
  Resources allocatable;
  for (const auto& [text, written] : status.allocatable) {
    const Name resource(text);
    const int64_t amount = amount_of(resource, Quantity::parse(written.text).value_or(Quantity()));
    // One short, so that a request too large to count fits even no node that is too large to count.
    if (amount > 0) allocatable.set(resource, std::min(amount, kUncountable - 1));
  }
  return allocatable;
}

}  // namespace

PodInfo decode_pod(const wire::Pod& pod) {
  const kube::ObjectMeta& metadata = pod.metadata;
  cache::PodRequests requests = cache::pod_requests(pod);
  auto shape = std::make_shared<Shape>(cache::node_constraints(pod.spec));
  shape->requests = std::move(requests.requests);
  shape->scoring_requests = std::move(requests.scoring);

  PodInfo info{
      .ref = {Name(metadata.namespace_name), metadata.name, metadata.uid},
      .revision = {metadata.resource_version, condition_of(pod.status), Name(pod.status.nominated_node_name)},
      .scheduler = Name(pod.spec.scheduler_name),
      .labels = cache::labels_of(metadata.labels),
      .shape = shape,
      .bound_node = Name(pod.spec.node_name),
      .relations = cache::relations_of(pod),
      .images = images_of(pod.spec),
      .volumes = cache::volumes_of(pod),
      .claims = cache::claims_of(pod),
      .phase = phase_of(pod.status),
      .terminating = metadata.deletion_timestamp.has_value(),
      .grace_ends = metadata.deletion_timestamp.value_or(absl::Time()),
      .gated = !pod.spec.scheduling_gates.empty(),
      .mirror = metadata.annotations.contains("kubernetes.io/config.mirror"),
      .preempts = pod.spec.preemption_policy != "Never",
      .priority = pod.spec.priority,
      .created = metadata.creation_timestamp,
      .bound_at = binding_time(pod),
      .grace_period = absl::Seconds(std::max<int64_t>(pod.spec.termination_grace_period_seconds, 0)),
      .controller = controller_of(metadata)};
  info.has_device_reference = pod.sharing.has_reference();
  // Only a sharer's spec was read a second time.
  if (!pod.sharing.containers.empty() && info.bound_node.empty())
    cache::sharing_container(pod.spec, cache::Keys(metadata, requests.invalid));
  cache::read_keys(pod, std::move(requests.invalid), *shape, info);
  return info;
}

NodeInfo decode_node(const wire::Node& node) {
  NodeInfo info{.name = Name(node.metadata.name),
                .labels = cache::labels_of(node.metadata.labels),
                .unschedulable = node.spec.unschedulable,
                .allocatable = allocatable_of(node.status),
                .images = images_of(node.status)};
  for (const wire::Taint& taint : node.spec.taints) {
    // An effect from a newer Kubernetes keeps pods away rather than being ignored.
    const Effect effect = cache::parse_effect(taint.effect).value_or(Effect::kAny);
    info.taints.push_back(
        {Name(taint.key), Name(taint.value), effect == Effect::kAny ? Effect::kNoSchedule : effect});
  }
  return info;
}

NamespaceInfo decode_namespace(const wire::Namespace& ns) {
  return {Name(ns.metadata.name), cache::labels_of(ns.metadata.labels)};
}

RuntimeClassInfo decode_runtime_class(const wire::RuntimeClass& runtime_class) {
  return {Name(runtime_class.metadata.name), cache::labels_of(runtime_class.scheduling.node_selector)};
}

}  // namespace muster
