#include "scheduler/cache/constraints.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace muster::cache {
namespace {

// Null if an operator is unknown.
std::optional<std::vector<Requirement>> requirements_of(const std::vector<wire::Requirement>& expressions) {
  std::vector<Requirement> requirements;
  for (const wire::Requirement& expression : expressions) {
    const std::optional<Requirement::Operator> op = Requirement::parse_operator(expression.op);
    if (!op) return std::nullopt;
    requirements.push_back({Name(expression.key), *op, names_of(expression.values)});
  }
  return requirements;
}

void require_label(Selector& selector, std::string_view key, std::string_view value) {
  Requirement requirement{Name(key), Requirement::Operator::kIn, {Name(value)}};
  if (!std::ranges::contains(selector.requirements, requirement)) {
    selector.requirements.push_back(std::move(requirement));
  }
}

// Empty, which matches nothing, if any part cannot be understood.
NodeTerm node_term_of(const wire::NodeSelectorTerm& term) {
  auto labels = requirements_of(term.match_expressions);
  auto fields = requirements_of(term.match_fields);
  const auto reads_name = [](const wire::Requirement& field) { return field.key == "metadata.name"; };
  if (!labels || !fields || !std::ranges::all_of(term.match_fields, reads_name)) return {};
  return {.labels = {*std::move(labels)}, .name = *std::move(fields)};
}

std::vector<Toleration> tolerations_of(const wire::PodSpec& spec) {
  std::vector<Toleration> tolerations;
  for (const wire::Toleration& written : spec.tolerations) {
    const std::optional<Effect> effect = parse_effect(written.effect);
    const bool any_value = written.op == "Exists";
    if (!effect || !(any_value || written.op == "Equal" || written.op.empty())) continue;
    tolerations.push_back({Name(written.key), Name(written.value), any_value, *effect});
  }
  return tolerations;
}

std::vector<HostPort> host_ports_of(const wire::PodSpec& spec) {
  std::vector<HostPort> ports;
  const auto add = [&](const wire::Container& container) {
    for (const wire::ContainerPort& port : container.ports) {
      if (port.host_port <= 0) continue;
      ports.push_back({.protocol = port.protocol.empty() ? Name("TCP") : Name(port.protocol),
                       .address = port.host_ip == "0.0.0.0" ? Name() : Name(port.host_ip),
                       .port = port.host_port});
    }
  };
  for (const wire::Container& init : spec.init_containers) {
    if (init.is_sidecar()) add(init);
  }
  std::ranges::for_each(spec.containers, add);
  return ports;
}

void add_pod_terms(const wire::PodAffinity& affinity, bool anti, const std::string& own_namespace,
                   std::vector<PodTerm>& terms) {
  const auto add = [&](const wire::PodAffinityTerm& term, int32_t weight) {
    PodMatcher pods{.namespaces = names_of(term.namespaces),
                    .namespace_selector = selector_of(term.namespace_selector),
                    .labels = selector_of(term.label_selector)};
    if (term.namespaces.empty() && !term.namespace_selector) pods.namespaces.emplace_back(own_namespace);
    terms.push_back({std::move(pods), Name(term.topology_key), anti, weight});
  };
  for (const wire::PodAffinityTerm& term : affinity.required) add(term, 0);
  for (const wire::WeightedPodAffinityTerm& weighted : affinity.preferred) {
    if (weighted.weight > 0) add(weighted.term, weighted.weight);
  }
}

SpreadConstraint spread_of(const wire::TopologySpreadConstraint& written, const kube::ObjectMeta& pod) {
  std::optional<Selector> selector = selector_of(written.label_selector);
  // Servers before 1.34 leave these to the scheduler.
  for (const std::string& key : written.match_label_keys) {
    const auto label = pod.labels.find(key);
    if (selector && label != pod.labels.end()) require_label(*selector, key, label->second);
  }
  return {.pods = {.namespaces = {Name(pod.namespace_name)}, .labels = std::move(selector)},
          .topology_key = Name(written.topology_key),
          .max_skew = written.max_skew,
          .min_domains = written.min_domains,
          .required = written.when_unsatisfiable != "ScheduleAnyway",
          .honor_node_affinity = written.node_affinity_policy != "Ignore",
          .honor_taints = written.node_taints_policy == "Honor"};
}

}  // namespace

std::optional<Selector> selector_of(const std::optional<wire::LabelSelector>& written) {
  if (!written) return std::nullopt;
  auto requirements = requirements_of(written->match_expressions);
  if (!requirements) return std::nullopt;
  Selector selector{*std::move(requirements)};
  for (const auto& [key, value] : written->match_labels) require_label(selector, key, value);
  return selector;
}

NodeSelector node_selector_of(const wire::NodeSelector& written) {
  NodeSelector selector;
  for (const wire::NodeSelectorTerm& term : written.terms) selector.terms.push_back(node_term_of(term));
  return selector;
}

Labels labels_of(const kube::StringMap& entries) {
  Labels labels;
  for (const auto& [key, value] : entries) labels.set(Name(key), Name(value));
  return labels;
}

std::optional<Effect> parse_effect(std::string_view text) {
  if (text.empty()) return Effect::kAny;
  if (text == "NoSchedule") return Effect::kNoSchedule;
  if (text == "PreferNoSchedule") return Effect::kPreferNoSchedule;
  if (text == "NoExecute") return Effect::kNoExecute;
  return std::nullopt;
}

Shape node_constraints(const wire::PodSpec& spec) {
  Shape shape{.node_selector = labels_of(spec.node_selector),
              .tolerations = tolerations_of(spec),
              .host_ports = host_ports_of(spec),
              .runtime_class = Name(spec.runtime_class_name)};
  if (const std::optional<wire::NodeSelector>& required = spec.affinity.node.required) {
    shape.node_affinity = node_selector_of(*required);
  }
  return shape;
}

Relations relations_of(const wire::Pod& pod) {
  const wire::Affinity& affinity = pod.spec.affinity;
  Relations relations;
  for (const wire::PreferredSchedulingTerm& preferred : affinity.node.preferred) {
    relations.node_preferences.push_back({node_term_of(preferred.preference), preferred.weight});
  }
  add_pod_terms(affinity.pod, /*anti=*/false, pod.metadata.namespace_name, relations.terms);
  add_pod_terms(affinity.pod_anti, /*anti=*/true, pod.metadata.namespace_name, relations.terms);
  for (const wire::TopologySpreadConstraint& constraint : pod.spec.topology_spread_constraints) {
    relations.spread.push_back(spread_of(constraint, pod.metadata));
  }
  return relations;
}

}  // namespace muster::cache
