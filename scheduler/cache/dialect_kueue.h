// Kueue's pod groups and topology requests. Its queues are left to Kueue, which enforces them before it
// lifts a pod's scheduling gate.
#pragma once

#include "scheduler/cache/dialect.h"

namespace muster::cache::kueue {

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
