// Kueue's pod groups, queue label and topology requests.
#pragma once

#include "scheduler/cache/dialect.h"

namespace muster::cache::kueue {

// On a pod or an owner. The name is a LocalQueue's, which Kueue enforces itself, so muster need not know it.
inline void read_keys(const Keys& keys, GangTerms& terms) {
  terms.queue_if_declared = keys.label("kueue.x-k8s.io/queue-name").name();
}

inline void read_topology(const PodView& view, GangTerms& terms) {
  const Keys& keys = view.keys;
  // Kueue marks the pods that it has placed, and may have put each pod set in another domain.
  if (keys.annotation("kueue.x-k8s.io/workload") || keys.label("kueue.x-k8s.io/tas")) return;
  terms.fill_from({.topology = {keys.annotation("kueue.x-k8s.io/podset-required-topology").label_key(),
                                keys.annotation("kueue.x-k8s.io/podset-preferred-topology").label_key()}});
  if (const KeyValue slices = keys.annotation("kueue.x-k8s.io/podset-slice-required-topology")) {
    keys.fail(unsupported(slices.where(), "remove it, or have Kueue place the pods"));
  }
}

inline std::optional<Candidate> candidate(const PodView& view) {
  const Keys& keys = view.keys;
  const Name name = keys.either("kueue.x-k8s.io/pod-group-name").name();
  // Fast admission is for groups whose pods appear one at a time.
  if (name.empty() || keys.annotation("kueue.x-k8s.io/pod-group-fast-admission").is("true"))
    return std::nullopt;
  return Candidate{
      .gang = gang_name("kueue", name),
      .min_members = keys.annotation("kueue.x-k8s.io/pod-group-total-count").count(1).value_or(0)};
}

}  // namespace muster::cache::kueue
