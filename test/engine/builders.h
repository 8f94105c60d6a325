// Terse pods, nodes and queues for tests and benchmarks of the engine.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "framework/change.h"
#include "framework/policy.h"

namespace muster::testing {

inline const Name kScheduler{"muster"};
inline const Name kGpu = kGpuResources[0];

// From `a=b,c=d`.
inline Labels labels(std::string_view text) {
  Labels result;
  for (std::string_view entry : absl::StrSplit(text, ',', absl::SkipEmpty())) {
    const std::pair<std::string_view, std::string_view> pair = absl::StrSplit(entry, '=');
    result.set(Name(pair.first), Name(pair.second));
  }
  return result;
}

// From `cpu=500m,gpu=2`.
inline Resources resources(std::string_view text) {
  Resources result;
  for (const auto& [key, value] : labels(text)) {
    const Name name = key.text() == "gpu" ? kGpu : key;
    result.set(name, amount_of(name, Quantity::parse(value.text()).value()));
  }
  return result;
}

inline Selector selector(std::string_view text) {
  Selector result;
  for (const auto& [key, value] : labels(text))
    result.requirements.push_back({.key = key, .values = {value}});
  return result;
}

// From `key=value:Effect`, where the value and the effect are optional.
inline Taint taint(std::string_view text) {
  const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(text, ':');
  const std::pair<std::string_view, std::string_view> pair = absl::StrSplit(parts.first, '=');
  const Effect effect = parts.second == "NoSchedule"         ? Effect::kNoSchedule
                        : parts.second == "NoExecute"        ? Effect::kNoExecute
                        : parts.second == "PreferNoSchedule" ? Effect::kPreferNoSchedule
                                                             : Effect::kAny;
  return {Name(pair.first), Name(pair.second), effect};
}

struct NodeBuilder : NodeInfo {
  NodeBuilder& label(std::string_view text) {
    for (const auto& [key, value] : testing::labels(text)) labels.set(key, value);
    return *this;
  }
  NodeBuilder& taint(std::string_view text) {
    taints.push_back(testing::taint(text));
    return *this;
  }
  NodeBuilder& cordon() {
    unschedulable = true;
    return *this;
  }
};

// 32 cpus, 128Gi and 110 pods, unless `offers` says otherwise.
inline NodeBuilder node(std::string_view name, std::string_view offers = "") {
  NodeBuilder built;
  built.name = Name(name);
  built.allocatable = resources(absl::StrCat("cpu=32,memory=128Gi,pods=110,", offers));
  return built.label(absl::StrCat("kubernetes.io/hostname=", name));
}

struct PodBuilder : PodInfo {
  PodBuilder& with(auto edit) {
    edit(static_cast<PodInfo&>(*this));
    return *this;
  }
  PodBuilder& with_shape(auto edit) {
    auto copy = std::make_shared<Shape>(*shape);
    edit(*copy);
    shape = std::move(copy);
    return *this;
  }

  PodBuilder& in(std::string_view ns) {
    return with([&](PodInfo& p) { p.ref.ns = Name(ns); });
  }
  PodBuilder& on(std::string_view node) {
    return with([&](PodInfo& p) { p.bound_node = Name(node); });
  }
  PodBuilder& label(std::string_view text) {
    return with([&](PodInfo& p) { p.labels = testing::labels(text); });
  }
  PodBuilder& queue(std::string_view name) {
    return with([&](PodInfo& p) { p.queue_name = Name(name); });
  }
  PodBuilder& shard(std::string_view name) {
    return with([&](PodInfo& p) { p.shard_name = Name(name); });
  }
  PodBuilder& rank(int32_t value) {
    return with([&](PodInfo& p) { p.priority = value; });
  }
  PodBuilder& foreign() {
    return with([](PodInfo& p) { p.scheduler = Name("default-scheduler"); });
  }
  PodBuilder& gang(std::string_view name, int minimum) {
    gang_name = Name(name);
    min_members = minimum;
    return *this;
  }
  PodBuilder& in_role(std::string_view name, int minimum) {
    role = Name(name);
    role_minimums = {{role, minimum}};
    return *this;
  }
  PodBuilder& within(std::string_view required, std::string_view preferred = "") {
    topology = {Name(required), Name(preferred)};
    return *this;
  }
  PodBuilder& runs_for(absl::Duration time) {
    max_runtime = time;
    return *this;
  }
  PodBuilder& pinned() {
    preemptible = false;
    return *this;
  }
  // A fraction such as `0.5`, or memory such as `8Gi`.
  PodBuilder& share(std::string_view text, int32_t devices = 1) {
    const Quantity amount = Quantity::parse(text).value();
    const GpuShare asked = text.ends_with('i') ? GpuShare{0, amount.units(), devices}
                                               : GpuShare{static_cast<int64_t>(amount.nanos()), 0, devices};
    return with_shape([&](Shape& s) { s.share = asked; });
  }
  PodBuilder& on_gpu(int32_t number, std::string_view group = "") {
    gpus.push_back({number, Name(group)});
    return *this;
  }
  PodBuilder& owned_by(std::string_view owner) {
    controller.uid = Name(owner);
    return *this;
  }
  PodBuilder& select(std::string_view text) {
    return with_shape([&](Shape& s) { s.node_selector = testing::labels(text); });
  }
  PodBuilder& runtime_class(std::string_view name) {
    return with_shape([&](Shape& s) { s.runtime_class = Name(name); });
  }
  PodBuilder& port(int32_t number, std::string_view address = "", std::string_view protocol = "TCP") {
    return with_shape([&](Shape& s) { s.host_ports.push_back({Name(protocol), Name(address), number}); });
  }
  // Without a value, the operator is Exists.
  PodBuilder& tolerate(std::string_view text) {
    const Taint parts = testing::taint(text);
    return with_shape([&](Shape& s) {
      s.tolerations.push_back({parts.key, parts.value, parts.value.empty(), parts.effect});
    });
  }
  PodBuilder& near(std::string_view pods, std::string_view key, int weight = 0) {
    relations.terms.push_back({matcher(pods), Name(key), false, weight});
    return *this;
  }
  PodBuilder& away_from(std::string_view pods, std::string_view key, int weight = 0) {
    relations.terms.push_back({matcher(pods), Name(key), true, weight});
    return *this;
  }
  PodBuilder& spread(std::string_view pods, std::string_view key, bool required = true) {
    relations.spread.push_back({.pods = matcher(pods), .topology_key = Name(key), .required = required});
    return *this;
  }

  // Copies named NAME-0, NAME-1 and so on.
  std::vector<PodInfo> times(int count) const {
    std::vector<PodInfo> copies(count, *this);
    for (int i = 0; i < count; ++i) {
      copies[i].ref.uid = copies[i].ref.name = absl::StrCat(ref.name, "-", i);
      copies[i].ordinal = i;
    }
    return copies;
  }

  PodMatcher matcher(std::string_view pods) const {
    return {.namespaces = {ref.ns}, .labels = selector(pods)};
  }
};

// Its UID is its name.
inline PodBuilder pod(std::string_view name, std::string_view requests = "") {
  Shape shape{.requests = resources(absl::StrCat("pods=1,", requests))};
  shape.scoring_requests = {{kCpu, shape.requests.lists(kCpu) ? shape.requests[kCpu] : 100},
                            {kMemory, shape.requests.lists(kMemory) ? shape.requests[kMemory] : 200 << 20}};
  PodBuilder built;
  built.ref = {Name("default"), std::string(name), std::string(name)};
  built.scheduler = kScheduler;
  built.shape = std::make_shared<Shape>(std::move(shape));
  return built;
}

struct QueueBuilder : QueueSpec {
  QueueBuilder& with(auto edit) {
    edit(static_cast<QueueSpec&>(*this));
    return *this;
  }
  QueueBuilder& under(std::string_view name) {
    return with([&](QueueSpec& q) { q.parent = Name(name); });
  }
  QueueBuilder& for_model(std::string_view model, std::string_view quota_there,
                          std::string_view limit_there = "") {
    pools.push_back({{Pool::Kind::kGpuModel, Name(model)}, resources(quota_there), resources(limit_there)});
    return *this;
  }
};

inline QueueBuilder queue(std::string_view name, std::string_view quota = "", std::string_view limit = "",
                          double weight = 1) {
  return {{Name(name), resources(quota), resources(limit), weight}};
}

}  // namespace muster::testing
