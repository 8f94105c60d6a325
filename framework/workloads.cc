#include "framework/workloads.h"

#include <algorithm>
#include <optional>

namespace muster {
namespace {

template <typename... Handlers>
struct Overloaded : Handlers... {
  using Handlers::operator()...;
};

std::optional<WorkloadKind> kind_of(const Owner& owner) {
  const std::string_view version = owner.api_version.text();
  const std::string_view kind = owner.kind.text();
  if (version == "apps/v1" && kind == "ReplicaSet") return WorkloadKind::kReplicaSet;
  if (version == "apps/v1" && kind == "StatefulSet") return WorkloadKind::kStatefulSet;
  if (version == "v1" && kind == "ReplicationController") return WorkloadKind::kReplicationController;
  return std::nullopt;
}

std::tuple<Name, Name, Name> first_label(const Name& ns, const Selector& selector) {
  const Requirement& first = selector.requirements.front();
  return {ns, first.key, first.values.front()};
}

}  // namespace

void Workloads::apply(const WorkloadChange& change, News& news) {
  const Overloaded handle{
      [&]<WorkloadKind Kind>(const Set<WorkloadInfo<Kind>>& one) { return set(Kind, one.info); },
      [&]<WorkloadKind Kind>(const Remove<WorkloadInfo<Kind>>& one) {
        return set(Kind, {.ns = one.info.ns, .name = one.info.name});
      },
      [&]<WorkloadKind Kind>(const Replace<WorkloadInfo<Kind>>& list) {
        return replace(Kind, {list.all.begin(), list.all.end()});
      }};
  if (std::visit(handle, change)) news.announce(changed_);
}

std::vector<WorkloadChange> Workloads::contents() const {
  auto list = [&]<WorkloadKind Kind> {
    Replace<WorkloadInfo<Kind>> kind;
    for (const auto& [key, pods] : selectors_[std::to_underlying(Kind)])
      kind.all.push_back({{key.first, key.second, pods}});
    return WorkloadChange(std::move(kind));
  };
  using enum WorkloadKind;
  return {list.operator()<kService>(), list.operator()<kReplicationController>(),
          list.operator()<kReplicaSet>(), list.operator()<kStatefulSet>()};
}

bool Workloads::set(WorkloadKind kind, const Workload& workload) {
  Selectors& selectors = selectors_[std::to_underlying(kind)];
  const std::pair key(workload.ns, workload.name);
  const bool selects = !workload.pods.requirements.empty();
  const auto known = selectors.find(key);
  if (known == selectors.end() ? !selects : known->second == workload.pods) return false;

  if (known != selectors.end()) {
    if (kind == WorkloadKind::kService) {
      const auto filed = services_by_label_.find(first_label(workload.ns, known->second));
      filed->second.erase(workload.name);
      if (filed->second.empty()) services_by_label_.erase(filed);
    }
    selectors.erase(known);
  }
  if (selects) {
    selectors.emplace(key, workload.pods);
    if (kind == WorkloadKind::kService) {
      services_by_label_[first_label(workload.ns, workload.pods)].insert(workload.name);
    }
  }
  return true;
}

bool Workloads::replace(WorkloadKind kind, const std::vector<Workload>& all) {
  const Selectors before = std::exchange(selectors_[std::to_underlying(kind)], {});
  if (kind == WorkloadKind::kService) services_by_label_.clear();
  for (const Workload& workload : all) set(kind, workload);
  return before != selectors_[std::to_underlying(kind)];
}

Selector Workloads::siblings_of(const PodInfo& pod) const {
  Selector siblings;
  const auto narrow = [&](const Selector& selector) {
    for (const Requirement& requirement : selector.requirements) {
      if (!std::ranges::contains(siblings.requirements, requirement)) {
        siblings.requirements.push_back(requirement);
      }
    }
  };
  const Selectors& services = selectors_[std::to_underlying(WorkloadKind::kService)];
  for (const auto& [key, value] : pod.labels) {
    const auto filed = services_by_label_.find(std::tuple(pod.ref.ns, key, value));
    if (filed == services_by_label_.end()) continue;
    for (const Name& name : filed->second) {
      const Selector& selector = services.at(std::pair(pod.ref.ns, name));
      if (selector.matches(pod.labels)) narrow(selector);
    }
  }
  // Siblings get equal selectors, and so share one count, whatever order the Services were visited in.
  std::ranges::sort(siblings.requirements, {}, &Requirement::key);

  if (const std::optional<WorkloadKind> kind = kind_of(pod.controller)) {
    const Selectors& controllers = selectors_[std::to_underlying(*kind)];
    const auto found = controllers.find(std::pair(pod.ref.ns, pod.controller.name));
    if (found != controllers.end()) narrow(found->second);
  }
  return siblings;
}

}  // namespace muster
