// The bodies that extenders are sent, and what their replies mean. Keys go out capitalised, as Go writes
// them, and are read in any case, as Go reads them.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "framework/plan.h"
#include "scheduler/kube/json.h"
#include "scheduler/kube/transport.h"

namespace muster::extender {

using Result = absl::StatusOr<kube::Response>;
using NodeTexts = absl::flat_hash_map<Name, std::string>;  // Each node as JSON.

// An object as kube-scheduler's cache holds it: with no kind, apiVersion or managedFields.
kube::Json as_cached(const kube::Json& object);

// For filter and prioritize. Without `objects` only the names are sent.
std::string node_arguments(const kube::Json& pod, std::span<const Name> nodes, const NodeTexts* objects);
// `victims` are whole pods, of which an extender that caches nodes gets only the UIDs.
std::string preempt_arguments(const kube::Json& pod, const Name& node, std::span<const kube::Json> victims,
                              bool caches_nodes);
std::string bind_arguments(const Placement& placement);

struct Filtered {
  struct Failure {
    std::string reason;
    bool unresolvable = false;  // No eviction would help.
  };

  absl::flat_hash_set<Name> kept;
  absl::flat_hash_map<Name, Failure> failures;
};

// Each is an error if there was no reply, or it was not 200, was malformed or held an Error.
absl::StatusOr<Filtered> read_filtered(const Result& result, bool caches_nodes);
absl::StatusOr<absl::flat_hash_map<Name, int64_t>> read_scores(const Result& result);
// The UIDs of the pods that must leave the node. Null if the extender refuses the node.
absl::StatusOr<std::optional<std::vector<std::string>>> read_victims(const Result& result, const Name& node);
absl::Status read_bound(const Result& result);

}  // namespace muster::extender
