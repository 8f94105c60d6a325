// The API's selectors and affinities, as far as muster reads them. See scheduler/kube/wire.h.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/kube/wire.h"

namespace muster::wire {

// An object of which only the presence matters.
struct Present {
  void fields(auto& /*f*/) {}
};

// Both a LabelSelectorRequirement and a NodeSelectorRequirement.
struct Requirement {
  std::string key;
  std::string op;
  std::vector<std::string> values;

  void fields(auto& f) {
    f("key", 1, key);
    f("operator", 2, op);
    f("values", 3, values);
  }
};

struct LabelSelector {
  kube::StringMap match_labels;
  std::vector<Requirement> match_expressions;

  void fields(auto& f) {
    f("matchLabels", 1, match_labels);
    f("matchExpressions", 2, match_expressions);
  }
};

struct NodeSelectorTerm {
  std::vector<Requirement> match_expressions;
  std::vector<Requirement> match_fields;

  void fields(auto& f) {
    f("matchExpressions", 1, match_expressions);
    f("matchFields", 2, match_fields);
  }
};

struct NodeSelector {
  std::vector<NodeSelectorTerm> terms;

  void fields(auto& f) { f("nodeSelectorTerms", 1, terms); }
};

struct PreferredSchedulingTerm {
  int32_t weight = 0;
  NodeSelectorTerm preference;

  void fields(auto& f) {
    f("weight", 1, weight);
    f("preference", 2, preference);
  }
};

struct NodeAffinity {
  std::optional<NodeSelector> required;
  std::vector<PreferredSchedulingTerm> preferred;

  void fields(auto& f) {
    f("requiredDuringSchedulingIgnoredDuringExecution", 1, required);
    f("preferredDuringSchedulingIgnoredDuringExecution", 2, preferred);
  }
};

// The server has folded `matchLabelKeys` and `mismatchLabelKeys` into the selector.
struct PodAffinityTerm {
  std::optional<LabelSelector> label_selector;
  std::vector<std::string> namespaces;
  std::string topology_key;
  std::optional<LabelSelector> namespace_selector;

  void fields(auto& f) {
    f("labelSelector", 1, label_selector);
    f("namespaces", 2, namespaces);
    f("topologyKey", 3, topology_key);
    f("namespaceSelector", 4, namespace_selector);
  }
};

struct WeightedPodAffinityTerm {
  int32_t weight = 0;
  PodAffinityTerm term;

  void fields(auto& f) {
    f("weight", 1, weight);
    f("podAffinityTerm", 2, term);
  }
};

// Both a PodAffinity and a PodAntiAffinity.
struct PodAffinity {
  std::vector<PodAffinityTerm> required;
  std::vector<WeightedPodAffinityTerm> preferred;

  void fields(auto& f) {
    f("requiredDuringSchedulingIgnoredDuringExecution", 1, required);
    f("preferredDuringSchedulingIgnoredDuringExecution", 2, preferred);
  }
};

struct Affinity {
  NodeAffinity node;
  PodAffinity pod;
  PodAffinity pod_anti;

  void fields(auto& f) {
    f("nodeAffinity", 1, node);
    f("podAffinity", 2, pod);
    f("podAntiAffinity", 3, pod_anti);
  }
};

struct TopologySpreadConstraint {
  int32_t max_skew = 1;
  std::string topology_key;
  std::string when_unsatisfiable;
  std::optional<LabelSelector> label_selector;
  int32_t min_domains = 1;
  std::string node_affinity_policy;
  std::string node_taints_policy;
  std::vector<std::string> match_label_keys;

  void fields(auto& f) {
    f("maxSkew", 1, max_skew);
    f("topologyKey", 2, topology_key);
    f("whenUnsatisfiable", 3, when_unsatisfiable);
    f("labelSelector", 4, label_selector);
    f("minDomains", 5, min_domains);
    f("nodeAffinityPolicy", 6, node_affinity_policy);
    f("nodeTaintsPolicy", 7, node_taints_policy);
    f("matchLabelKeys", 8, match_label_keys);
  }
};

}  // namespace muster::wire
