#include "framework/pod_counts.h"

#include <algorithm>

namespace muster {
namespace {

constexpr size_t kUnwatchedQueriesKept = 256;
constexpr size_t kIndexedKeysKept = 64;

// The labels of which a pod must have one to match; the empty label if the matcher names none.
std::vector<std::pair<Name, Name>> anchors(const PodMatcher& matcher) {
  if (!matcher.labels) return {};
  const auto& requirements = matcher.labels->requirements;
  // The API server appends `matchLabelKeys`, so the last requirement tends to be the narrowest.
  const auto anchor = std::ranges::find(requirements.rbegin(), requirements.rend(),
                                        Requirement::Operator::kIn, &Requirement::op);
  if (anchor == requirements.rend()) return {{}};
  std::vector<std::pair<Name, Name>> labels;
  for (const Name& value : anchor->values) {
    if (!std::ranges::contains(labels, std::pair(anchor->key, value)))
      labels.emplace_back(anchor->key, value);
  }
  return labels;
}
auto anchors(const PodQuery& query) { return anchors(query.all_of.front()); }
auto anchors(const PodTerm& term) { return anchors(term.pods); }

void add_to_tally(Tally& tally, NodeId node, int sign) {
  int& pods = tally.pods_by_node[node];
  pods += sign;
  if (pods == 0) tally.pods_by_node.erase(node);
}

}  // namespace

template <typename Key>
PodCounts::Entry<Key>& PodCounts::Index<Key>::insert(const Key& key) {
  auto& entry = entries[key];
  if (!entry) {
    entry = std::make_unique<Entry<Key>>(Tally{}, key);
    for (const Label& label : anchors(key)) by_label[label].insert(entry.get());
  }
  return *entry;
}

template <typename Key>
void PodCounts::Index<Key>::erase(const Entry<Key>& entry) {
  for (const Label& label : anchors(entry.key)) {
    by_label[label].erase(&entry);
    if (by_label[label].empty()) by_label.erase(label);
  }
  entries.erase(entries.find(entry.key));
}

template <typename Key>
void PodCounts::Index<Key>::visit_candidates(const Pod& pod, auto visit) const {
  if (entries.empty()) return;
  auto visit_label = [&](const Label& label) {
    if (const auto found = by_label.find(label); found != by_label.end()) {
      for (Entry<Key>* entry : found->second) visit(*entry);
    }
  };
  visit_label({});
  for (const Label& label : pod.labels) visit_label(label);
}

void PodCounts::visit_pods(auto visit) const {
  for (NodeId node = 0; node < nodes_.slots(); ++node) {
    for (const Pod* pod : nodes_[node].pods) visit(*pod);
  }
}

bool PodCounts::matches(const PodMatcher& matcher, const Pod& pod) const {
  const auto ns = matcher.namespace_selector ? namespaces_.find(pod.ref.ns) : namespaces_.end();
  return matcher.matches(pod.ref.ns, ns != namespaces_.end() ? &ns->second : nullptr, pod.labels);
}

bool PodCounts::matches(const PodQuery& query, const Pod& pod) const {
  return (query.with_terminating || !pod.terminating) && (query.with_nominated || !pod.nominated) &&
         std::ranges::all_of(query.all_of, [&](const PodMatcher& matcher) { return matches(matcher, pod); });
}

const absl::flat_hash_set<const Pod*>& PodCounts::pods_labelled(const Label& label) const {
  const auto [by_value, first_use] = labelled_.try_emplace(label.first);
  if (first_use) {
    visit_pods([&](const Pod& pod) {
      if (const Name* value = pod.labels.find(label.first)) by_value->second[*value].insert(&pod);
    });
  }
  static const absl::flat_hash_set<const Pod*> kNone;
  const auto found = by_value->second.find(label.second);
  return found != by_value->second.end() ? found->second : kNone;
}

const Tally& PodCounts::matching(const PodQuery& query) const {
  if (const auto found = queries_.entries.find(query); found != queries_.entries.end()) return *found->second;
  Tally& tally = queries_.insert(query);
  auto count_match = [&](const Pod& pod) {
    if (matches(query, pod)) add_to_tally(tally, pod.node->id, 1);
  };
  for (const Label& label : anchors(query)) {
    if (label.first.empty()) {
      visit_pods(count_match);
    } else {
      for (const Pod* pod : pods_labelled(label)) count_match(*pod);
    }
  }
  return tally;
}

std::vector<const PodCounts::Entry<PodTerm>*> PodCounts::terms_matching(const Pod& pod) const {
  std::vector<const Entry<PodTerm>*> found;
  terms_.visit_candidates(pod, [&](const Entry<PodTerm>& entry) {
    if (!entry.pods_by_node.empty() && matches(entry.key.pods, pod)) found.push_back(&entry);
  });
  return found;
}

void PodCounts::count(const Pod& pod, int sign, News& news) {
  for (auto& [key, by_value] : labelled_) {
    const Name* value = pod.labels.find(key);
    if (value == nullptr) continue;
    if (sign > 0) {
      by_value[*value].insert(&pod);
    } else if (by_value[*value].erase(&pod); by_value[*value].empty()) {
      by_value.erase(*value);
    }
  }
  queries_.visit_candidates(pod, [&](Entry<PodQuery>& entry) {
    if (!matches(entry.key, pod)) return;
    add_to_tally(entry, pod.node->id, sign);
    news.announce(entry.changed);
  });
  for (const PodTerm& term : pod.relations.terms) {
    Entry<PodTerm>& entry = terms_.insert(term);
    add_to_tally(entry, pod.node->id, sign);
    news.announce(entry.changed);
  }
}

void PodCounts::collect() {
  if (queries_.entries.size() + terms_.entries.size() < collect_at_) return;
  auto drop_if = [](auto& index, auto unneeded) {
    for (auto next = index.entries.begin(); next != index.entries.end();) {
      const auto& entry = *(next++)->second;
      if (!entry.changed.watched() && unneeded(entry)) index.erase(entry);
    }
  };
  drop_if(queries_, [](const Tally&) { return true; });
  // Each key costs every pod that comes or goes, and selectors can make up any number of them.
  if (labelled_.size() > kIndexedKeysKept) labelled_.clear();
  drop_if(terms_, [](const Tally& tally) { return tally.pods_by_node.empty(); });
  collect_at_ = 2 * (queries_.entries.size() + terms_.entries.size()) + kUnwatchedQueriesKept;
}

}  // namespace muster
