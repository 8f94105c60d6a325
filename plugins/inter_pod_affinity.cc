#include "plugins/inter_pod_affinity.h"

#include <algorithm>
#include <map>

#include "plugins/domain_counts.h"

namespace muster {
namespace {

// One sum for each topology key, however many terms use it.
class CountsByKey {
 public:
  void add(const Cluster& cluster, const Name& key, const Tally& tally, int64_t weight = 1) {
    if (!tally.pods_by_node.empty()) counts_.try_emplace(key, cluster, key).first->second.add(tally, weight);
  }
  int64_t around(NodeId node) const {
    int64_t total = 0;
    for (const auto& [key, counts] : counts_) total += counts.around(node);
    return total;
  }
  bool empty() const { return counts_.empty(); }

 private:
  std::map<Name, DomainCounts> counts_;
};

struct Rules {
  std::vector<DomainCounts> wanted;
  bool first_of_its_kind = false;
  CountsByKey avoided;
  CountsByKey avoided_by;

  Verdict operator()(const Node& node) const {
    for (const DomainCounts& counts : wanted) {
      if (!counts.labelled(node.id) || (counts.around(node.id) == 0 && !first_of_its_kind)) {
        return Verdict::never("node(s) didn't match pod affinity rules");
      }
    }
    if (avoided.around(node.id) > 0) return Verdict::not_now("node(s) didn't match pod anti-affinity rules");
    if (avoided_by.around(node.id) > 0) {
      return Verdict::not_now("node(s) didn't satisfy existing pods anti-affinity rules");
    }
    return Verdict::fits();
  }
};

}  // namespace

int64_t InterPodAffinity::signed_weight(const PodTerm& term) const {
  if (term.required()) return term.anti ? 0 : arguments_.hard_pod_affinity_weight;
  return term.anti ? -term.weight : term.weight;
}

NodeTest InterPodAffinity::prepare(const Cluster& cluster, const Pod& pod, Topics& read) const {
  const PodCounts& counts = cluster.counts();
  Rules rules;
  PodQuery companions{.with_nominated = false};  // A pod counts for affinity only if it matches every term.
  for (const PodTerm& term : pod.relations.terms) {
    if (!term.required()) continue;
    if (term.anti) {
      const Tally& tally = counts.matching({.all_of = {term.pods}});
      read.add(tally.changed);
      rules.avoided.add(cluster, term.topology_key, tally);
    } else {
      companions.all_of.push_back(term.pods);
      rules.wanted.emplace_back(cluster, term.topology_key);
    }
  }
  if (!rules.wanted.empty()) {
    const Tally& tally = counts.matching(companions);
    read.add(tally.changed);
    int found = 0;
    for (DomainCounts& domains : rules.wanted) found += domains.add(tally);
    rules.first_of_its_kind =
        found == 0 && std::ranges::all_of(companions.all_of, [&](const PodMatcher& matcher) {
          return counts.matches(matcher, pod);
        });
  }
  for (const auto* stated : counts.terms_matching(pod)) {
    if (!stated->key.required() || !stated->key.anti) continue;
    read.add(stated->changed);
    rules.avoided_by.add(cluster, stated->key.topology_key, *stated);
  }
  if (rules.wanted.empty() && rules.avoided.empty() && rules.avoided_by.empty()) return nullptr;
  return rules;
}

bool InterPodAffinity::applies(const Cluster& cluster, const Pod& pod) const {
  if (!std::ranges::all_of(pod.relations.terms, &PodTerm::required)) return true;
  // As in kube-scheduler, other pods' terms are ignored only for a pod that prefers nothing itself.
  return !arguments_.ignore_preferred_terms_of_existing_pods &&
         std::ranges::any_of(cluster.counts().terms_matching(pod),
                             [&](const auto* stated) { return signed_weight(stated->key) != 0; });
}

std::vector<int64_t> InterPodAffinity::score_all(const Cluster& cluster, const Pod& pod,
                                                 std::span<const Node* const> nodes) const {
  CountsByKey weights;
  for (const PodTerm& term : pod.relations.terms) {
    if (term.required()) continue;
    weights.add(cluster, term.topology_key, cluster.counts().matching({.all_of = {term.pods}}),
                signed_weight(term));
  }
  for (const auto* stated : cluster.counts().terms_matching(pod)) {
    weights.add(cluster, stated->key.topology_key, *stated, signed_weight(stated->key));
  }
  std::vector<int64_t> scores;
  scores.reserve(nodes.size());
  for (const Node* node : nodes) scores.push_back(weights.around(node->id));
  const auto [lowest, highest] = std::ranges::minmax(scores);
  // In floating point, to round as kube-scheduler does.
  const auto range = static_cast<double>(std::max<int64_t>(highest - lowest, 1));
  for (int64_t& score : scores)
    score = static_cast<int64_t>(kMaxScore * (static_cast<double>(score - lowest) / range));
  return scores;
}

std::optional<Wait> InterPodAffinity::admit(const Cluster& cluster, std::span<Pod* const> pods,
                                            Topics& /*read*/) const {
  if (cluster.reads_namespaces()) return std::nullopt;
  for (const Pod* pod : pods) {
    for (const PodTerm& term : pod->relations.terms) {
      const std::optional<Selector>& selector = term.pods.namespace_selector;
      if (!term.required() || !selector || selector->requirements.empty()) continue;
      return Wait{Wait::Reason::kInvalidRequest,
                  "a pod affinity term has a namespaceSelector, and muster may not list namespaces."};
    }
  }
  return std::nullopt;
}

}  // namespace muster
