// Counts of the pods on each node, for rules about other pods. A count is made when first asked for,
// from an index of labels, and from then on follows each pod that comes or goes.
#pragma once

#include <memory>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "framework/news.h"
#include "framework/node_table.h"
#include "framework/pod.h"

namespace muster {

using NamespaceLabels = absl::flat_hash_map<Name, Labels>;

struct Tally {
  absl::flat_hash_map<NodeId, int> pods_by_node;  // Holds no zeros.
  Topic changed;
};

struct PodQuery {
  std::vector<PodMatcher> all_of;  // Not empty.
  bool with_terminating = true;
  // A nominated pod may never arrive, so it can keep a pod away but never let one in.
  bool with_nominated = true;

  bool operator==(const PodQuery&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const PodQuery& query) {
    return Hash::combine(std::move(hash), query.all_of, query.with_terminating, query.with_nominated);
  }
};

class PodCounts {
 public:
  // A count together with what it counts.
  template <typename Key>
  struct Entry : Tally {
    Key key;
  };

  PodCounts(const NodeTable& nodes, const NamespaceLabels& namespaces)
      : nodes_(nodes), namespaces_(namespaces) {}

  bool matches(const PodMatcher& matcher, const Pod& pod) const;
  // Where the pods that match are. Valid until the Cluster next applies a Change.
  const Tally& matching(const PodQuery& query) const;
  // The terms of pods on nodes that match `pod`, each with where the pods that state it are.
  std::vector<const Entry<PodTerm>*> terms_matching(const Pod& pod) const;

  // `sign` is 1 once the pod is on its node, and -1 before it leaves.
  void count(const Pod& pod, int sign, News& news);
  // Drops counts that no waiting gang watches, once there are many.
  void collect();

 private:
  using Label = std::pair<Name, Name>;

  // Finds the entries that may match a pod without trying each. An entry is filed under the labels of
  // which a matching pod must have one, or under the empty label if there are none.
  template <typename Key>
  struct Index {
    absl::flat_hash_map<Key, std::unique_ptr<Entry<Key>>> entries;
    absl::flat_hash_map<Label, absl::flat_hash_set<Entry<Key>*>> by_label;

    Entry<Key>& insert(const Key& key);
    void erase(const Entry<Key>& entry);
    void visit_candidates(const Pod& pod, auto visit) const;
  };

  bool matches(const PodQuery& query, const Pod& pod) const;
  const absl::flat_hash_set<const Pod*>& pods_labelled(const Label& label) const;
  void visit_pods(auto visit) const;

  const NodeTable& nodes_;
  const NamespaceLabels& namespaces_;
  Index<PodTerm> terms_;
  mutable Index<PodQuery> queries_;
  size_t collect_at_ = 0;
  // Pods on nodes by label, for the keys that some query has read.
  mutable absl::flat_hash_map<Name, absl::flat_hash_map<Name, absl::flat_hash_set<const Pod*>>> labelled_;
};

}  // namespace muster
