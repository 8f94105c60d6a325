// A pod's wishes that are judged across nodes: preferences, and rules about other pods.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "framework/labels.h"

namespace muster {

// Picks pods by namespace and labels.
struct PodMatcher {
  // A pod's namespace must be listed or selected. Where the API object has neither field, this lists
  // the namespace of the pod that states the rule.
  std::vector<Name> namespaces;
  std::optional<Selector> namespace_selector;
  std::optional<Selector> labels;  // An absent selector matches no pod.

  // `namespace_labels` is null if unknown. Any selector then matches, which errs toward keeping apart.
  bool matches(const Name& ns, const Labels* namespace_labels, const Labels& pod_labels) const {
    const bool in_scope = std::ranges::contains(namespaces, ns) ||
                          (namespace_selector &&
                           (namespace_labels == nullptr || namespace_selector->matches(*namespace_labels)));
    return in_scope && labels && labels->matches(pod_labels);
  }

  bool operator==(const PodMatcher&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const PodMatcher& m) {
    return Hash::combine(std::move(hash), m.namespaces, m.namespace_selector, m.labels);
  }
};

// One term of pod affinity or anti-affinity. The API server has already folded `matchLabelKeys` in.
struct PodTerm {
  PodMatcher pods;
  Name topology_key;
  bool anti = false;
  int32_t weight = 0;  // 0 for a required term.

  bool required() const { return weight == 0; }

  bool operator==(const PodTerm&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const PodTerm& t) {
    return Hash::combine(std::move(hash), t.pods, t.topology_key, t.anti, t.weight);
  }
};

struct SpreadConstraint {
  PodMatcher pods;  // The pod's own namespace, and its selector with `matchLabelKeys` folded in.
  Name topology_key;
  int32_t max_skew = 1;
  int32_t min_domains = 1;
  bool required = true;  // DoNotSchedule.
  bool honor_node_affinity = true;
  bool honor_taints = false;

  bool operator==(const SpreadConstraint&) const = default;
};

struct NodePreference {
  NodeTerm term;
  int32_t weight = 0;

  bool operator==(const NodePreference&) const = default;
};

struct Relations {
  std::vector<NodePreference> node_preferences;
  std::vector<PodTerm> terms;
  std::vector<SpreadConstraint> spread;

  bool operator==(const Relations&) const = default;
};

}  // namespace muster
