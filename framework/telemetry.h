// What the telemetry policies make of the nodes, by the latest metrics. It is worked out on another thread,
// and replaced whole.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <absl/container/flat_hash_map.h>

#include "framework/pod.h"

namespace muster {

inline const Name kTelemetryPolicyLabel{"telemetry-policy"};

using NodeValues = absl::flat_hash_map<Name, double>;

struct Breach {
  std::string rule;    // `node(s) had errors above 0`. It stays the same while the values move.
  std::string values;  // `has errors = 3, above 0`.
};

struct PolicyVerdicts {
  absl::flat_hash_map<Name, Breach> avoided;
  std::shared_ptr<const NodeValues> ranked_by;  // May be null.
  bool highest_first = false;
  std::string fault;  // Of the object that the policy was read from.
};

struct Telemetry {
  PolicyVerdicts of_all_pods;
  bool follows_named = false;  // Otherwise a pod's kTelemetryPolicyLabel means nothing.
  // By namespace and name. Null if they cannot be read.
  std::optional<std::map<std::pair<Name, Name>, PolicyVerdicts>> named;

  // The policy for all pods, and the one that this pod names if there is one.
  std::vector<const PolicyVerdicts*> of(const PodInfo& pod) const;
  // Null if the pod may go there.
  const Breach* breach(const PodInfo& pod, const Name& node) const;
  // Whether the same pods may go to the same nodes, whatever the values.
  bool rules_as(const Telemetry& other) const;
};

struct TelemetryChange {
  std::shared_ptr<const Telemetry> latest;
};

}  // namespace muster
