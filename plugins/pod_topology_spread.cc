#include "plugins/pod_topology_spread.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "plugins/domain_counts.h"

namespace muster {
namespace {

const Name kHostname{"kubernetes.io/hostname"};

// The pod's hard or soft constraints, each with its matching pods counted by domain.
class Spread {
 public:
  struct Counted {
    SpreadConstraint constraint;
    const Tally* tally;  // Null for an empty selector, which counts no pod.
    DomainCounts counts;
  };

  Spread(const Cluster& cluster, const Pod& pod, std::vector<SpreadConstraint> constraints,
         bool needs_every_key, bool with_nominated = true)
      : nodes_(&cluster.nodes()), shape_(pod.shape.get()), needs_every_key_(needs_every_key) {
    for (SpreadConstraint& constraint : constraints) {
      const bool selects = constraint.pods.labels && !constraint.pods.labels->requirements.empty();
      const Tally* tally = selects ? &cluster.counts().matching({.all_of = {constraint.pods},
                                                                 .with_terminating = false,
                                                                 .with_nominated = with_nominated})
                                   : nullptr;
      DomainCounts counts(cluster, constraint.topology_key);
      all_.emplace_back(std::move(constraint), tally, std::move(counts));
    }
    for (Counted& counted : all_) {
      if (counted.tally == nullptr) continue;
      counted.counts.add(*counted.tally, 1,
                         [&](NodeId node) { return takes_part(counted.constraint, node); });
    }
  }

  const std::vector<Counted>& all() const { return all_; }

  bool has_needed_keys(NodeId node) const {
    return !needs_every_key_ ||
           std::ranges::all_of(all_, [&](const Counted& counted) { return counted.counts.labelled(node); });
  }

  bool takes_part(const SpreadConstraint& constraint, NodeId id) const {
    if (!has_needed_keys(id)) return false;
    const bool narrowed =
        constraint.honor_node_affinity && (!shape_->node_selector.empty() || shape_->node_affinity);
    if (!narrowed && !constraint.honor_taints) return true;
    const Node& node = (*nodes_)[id];
    return (!narrowed || shape_->selects(node.name, node.labels)) &&
           (!constraint.honor_taints || tolerates_hard_taints(shape_->tolerations, node.taints));
  }

  // The count in the emptiest domain that takes part, or 0 if there are fewer than `minDomains`.
  int64_t smallest_count(const Counted& counted) const {
    std::vector<bool> seen(counted.counts.domain_count());
    size_t domains = 0;
    int64_t smallest = std::numeric_limits<int32_t>::max();
    for (NodeId node = 0; node < nodes_->slots() && smallest > 0 && domains < seen.size(); ++node) {
      const int32_t domain = counted.counts.domain(node);
      if (domain == Domains::kNone || seen[domain] || !takes_part(counted.constraint, node)) continue;
      seen[domain] = true;
      ++domains;
      smallest = std::min(smallest, counted.counts.around(node));
    }
    return std::cmp_less(domains, counted.constraint.min_domains) ? 0 : smallest;
  }

 private:
  const NodeTable* nodes_;
  const Shape* shape_;
  bool needs_every_key_;
  std::vector<Counted> all_;
};

// Kubernetes weighs a pod more when it is one of many domains' worth.
double domain_weight(const Spread& spread, const Spread::Counted& counted,
                     std::span<const Node* const> nodes) {
  const bool per_node = counted.constraint.topology_key == kHostname;
  std::vector<bool> seen(counted.counts.domain_count() + 1);  // The first is for nodes without the label.
  int domains = 0;
  for (const Node* node : nodes) {
    if (!spread.has_needed_keys(node->id)) continue;
    const int32_t slot = counted.counts.domain(node->id) - Domains::kNone;
    if (per_node || !seen[slot]) ++domains;
    seen[slot] = true;
  }
  return std::log(domains + 2);
}

}  // namespace

bool PodTopologySpread::takes_defaults(const Pod& pod, bool required) const {
  return pod.relations.spread.empty() &&
         std::ranges::contains(arguments_.default_constraints, required, &SpreadConstraint::required);
}

std::vector<SpreadConstraint> PodTopologySpread::constraints_of(const Cluster& cluster, const Pod& pod,
                                                                bool required) const {
  std::vector<SpreadConstraint> constraints;
  for (const SpreadConstraint& own : pod.relations.spread) {
    if (own.required == required) constraints.push_back(own);
  }
  if (!takes_defaults(pod, required)) return constraints;
  const Selector siblings = cluster.workloads().siblings_of(pod);
  if (siblings.requirements.empty()) return constraints;
  for (const SpreadConstraint& given : arguments_.default_constraints) {
    if (given.required == required)
      constraints.emplace_back(given).pods = {.namespaces = {pod.ref.ns}, .labels = siblings};
  }
  return constraints;
}

NodeTest PodTopologySpread::prepare(const Cluster& cluster, const Pod& pod, Topics& read) const {
  if (takes_defaults(pod, true)) read.add(cluster.workloads().changed());
  std::vector<SpreadConstraint> constraints = constraints_of(cluster, pod, true);
  if (constraints.empty()) return nullptr;
  std::optional<Spread> certain;
  if (!cluster.nominated().empty()) certain.emplace(cluster, pod, constraints, true, false);
  Spread spread(cluster, pod, std::move(constraints), true);
  const Spread& floor = certain ? *certain : spread;
  std::vector<int64_t> most_allowed;
  for (const Spread::Counted& counted : floor.all()) {
    const int itself = cluster.counts().matches(counted.constraint.pods, pod) ? 1 : 0;
    most_allowed.push_back(floor.smallest_count(counted) + counted.constraint.max_skew - itself);
  }
  // These counts also change when a nominated pod is placed for good.
  for (const Spread::Counted& counted : spread.all()) {
    if (counted.tally != nullptr) read.add(counted.tally->changed);
  }
  return [spread = std::move(spread), most_allowed = std::move(most_allowed)](const Node& node) {
    for (size_t i = 0; i < most_allowed.size(); ++i) {
      const DomainCounts& counts = spread.all()[i].counts;
      if (!counts.labelled(node.id)) {
        return Verdict::never(
            "node(s) didn't match pod topology spread constraints (missing required label)");
      }
      if (counts.around(node.id) > most_allowed[i]) {
        return Verdict::not_now("node(s) didn't match pod topology spread constraints");
      }
    }
    return Verdict::fits();
  };
}

bool PodTopologySpread::applies(const Cluster& cluster, const Pod& pod) const {
  if (takes_defaults(pod, false)) return !cluster.workloads().siblings_of(pod).requirements.empty();
  return !std::ranges::all_of(pod.relations.spread, &SpreadConstraint::required);
}

std::vector<int64_t> PodTopologySpread::score_all(const Cluster& cluster, const Pod& pod,
                                                  std::span<const Node* const> nodes) const {
  const Spread spread(cluster, pod, constraints_of(cluster, pod, false),
                      !arguments_.system_defaults || !pod.relations.spread.empty());
  std::vector<double> crowding(nodes.size());
  for (const Spread::Counted& counted : spread.all()) {
    const double weight = domain_weight(spread, counted, nodes);
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (!counted.counts.labelled(nodes[i]->id)) continue;
      crowding[i] += static_cast<double>(counted.counts.around(nodes[i]->id)) * weight +
                     (counted.constraint.max_skew - 1);
    }
  }
  std::vector<int64_t> scores(nodes.size());
  int64_t lowest = std::numeric_limits<int64_t>::max();
  int64_t highest = 0;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!spread.has_needed_keys(nodes[i]->id)) continue;
    scores[i] = std::llround(crowding[i]);
    lowest = std::min(lowest, scores[i]);
    highest = std::max(highest, scores[i]);
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!spread.has_needed_keys(nodes[i]->id)) continue;
    scores[i] = highest == 0 ? kMaxScore : kMaxScore * (highest + lowest - scores[i]) / highest;
  }
  return scores;
}

}  // namespace muster
