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
    const SpreadConstraint* constraint;
    const Tally* tally;  // Null for an empty selector, which counts no pod.
    DomainCounts counts;
  };

  Spread(const Cluster& cluster, const Pod& pod, bool required)
      : nodes_(&cluster.nodes()), shape_(pod.shape.get()) {
    for (const SpreadConstraint& constraint : pod.relations.spread) {
      if (constraint.required != required) continue;
      const bool selects = constraint.pods.labels && !constraint.pods.labels->requirements.empty();
      const Tally* tally =
          selects ? &cluster.counts().matching({.all_of = {constraint.pods}, .with_terminating = false})
                  : nullptr;
      all_.emplace_back(&constraint, tally, DomainCounts(cluster, constraint.topology_key));
    }
    for (Counted& counted : all_) {
      if (counted.tally == nullptr) continue;
      counted.counts.add(*counted.tally, 1,
                         [&](NodeId node) { return takes_part(*counted.constraint, node); });
    }
  }

  const std::vector<Counted>& all() const { return all_; }

  bool has_every_key(NodeId node) const {
    return std::ranges::all_of(all_, [&](const Counted& counted) { return counted.counts.labelled(node); });
  }

  bool takes_part(const SpreadConstraint& constraint, NodeId id) const {
    if (!has_every_key(id)) return false;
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
      if (domain == Domains::kNone || seen[domain] || !takes_part(*counted.constraint, node)) continue;
      seen[domain] = true;
      ++domains;
      smallest = std::min(smallest, counted.counts.around(node));
    }
    return std::cmp_less(domains, counted.constraint->min_domains) ? 0 : smallest;
  }

 private:
  const NodeTable* nodes_;
  const Shape* shape_;
  std::vector<Counted> all_;
};

// Kubernetes weighs a pod more when it is one of many domains' worth.
double domain_weight(const Spread& spread, const Spread::Counted& counted,
                     std::span<const Node* const> nodes) {
  const bool per_node = counted.constraint->topology_key == kHostname;
  std::vector<bool> seen(counted.counts.domain_count());
  int domains = 0;
  for (const Node* node : nodes) {
    if (!spread.has_every_key(node->id)) continue;
    if (per_node || !seen[counted.counts.domain(node->id)]) ++domains;
    seen[counted.counts.domain(node->id)] = true;
  }
  return std::log(domains + 2);
}

}  // namespace

NodeTest PodTopologySpread::prepare(const Cluster& cluster, const Pod& pod, Topics& read) const {
  if (std::ranges::none_of(pod.relations.spread, &SpreadConstraint::required)) return nullptr;
  Spread spread(cluster, pod, true);
  std::vector<int64_t> most_allowed;
  for (const Spread::Counted& counted : spread.all()) {
    if (counted.tally != nullptr) read.add(counted.tally->changed);
    const int itself = cluster.counts().matches(counted.constraint->pods, pod) ? 1 : 0;
    most_allowed.push_back(spread.smallest_count(counted) + counted.constraint->max_skew - itself);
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

bool PodTopologySpread::applies(const Cluster& /*cluster*/, const Pod& pod) const {
  return !std::ranges::all_of(pod.relations.spread, &SpreadConstraint::required);
}

std::vector<int64_t> PodTopologySpread::score_all(const Cluster& cluster, const Pod& pod,
                                                  std::span<const Node* const> nodes) const {
  const Spread spread(cluster, pod, false);
  std::vector<double> crowding(nodes.size());
  for (const Spread::Counted& counted : spread.all()) {
    const double weight = domain_weight(spread, counted, nodes);
    for (size_t i = 0; i < nodes.size(); ++i) {
      crowding[i] += static_cast<double>(counted.counts.around(nodes[i]->id)) * weight +
                     (counted.constraint->max_skew - 1);
    }
  }
  std::vector<int64_t> scores(nodes.size());
  int64_t lowest = std::numeric_limits<int64_t>::max();
  int64_t highest = 0;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!spread.has_every_key(nodes[i]->id)) continue;
    scores[i] = std::llround(crowding[i]);
    lowest = std::min(lowest, scores[i]);
    highest = std::max(highest, scores[i]);
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!spread.has_every_key(nodes[i]->id)) continue;
    scores[i] = highest == 0 ? kMaxScore : kMaxScore * (highest + lowest - scores[i]) / highest;
  }
  return scores;
}

}  // namespace muster
