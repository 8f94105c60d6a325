// Applies a telemetry policy to metrics. A missing value breaks no rule.
#pragma once

#include <map>
#include <string>

#include "config/telemetry.h"
#include "framework/telemetry.h"

namespace muster {

using MetricTable = std::map<std::string, std::shared_ptr<const NodeValues>>;  // Those that have values.
using NodeLabels = absl::flat_hash_map<Name, std::map<std::string, std::string>>;

inline constexpr std::string_view kViolating = "violating";

std::vector<std::string> metrics_of(const TelemetryPolicy& policy);
PolicyVerdicts verdicts_of(const TelemetryPolicy& policy, const MetricTable& metrics);
// Adds the labels that the policy of this name gives to nodes.
void add_labels(std::string_view name, const TelemetryPolicy& policy, const MetricTable& metrics,
                NodeLabels& labels);

}  // namespace muster
