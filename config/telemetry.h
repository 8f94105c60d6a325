// `telemetry` in a SchedulerConfig: where metrics come from, and the rules for all pods.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/peer.h"
#include "framework/labels.h"

namespace muster {

// A policy's labels go under this, its name and a slash.
inline constexpr std::string_view kTelemetryLabelPrefix = "telemetry.aware.scheduling.";
inline constexpr std::string_view kOwnTelemetryPolicy = "muster";

struct MetricRule {
  enum class Operator { kLessThan, kGreaterThan, kEquals };
  static constexpr std::array<std::string_view, 3> kOperators = {"LessThan", "GreaterThan", "Equals"};

  std::string metric;
  Operator op = Operator::kGreaterThan;
  double target = 0;
  std::map<std::string, std::string> labels;  // For a node that breaks it. The keys lack the prefix.

  bool operator==(const MetricRule&) const = default;
};

struct MetricRules {
  std::vector<MetricRule> rules;
  bool all_of = false;  // A node must break them all.

  bool operator==(const MetricRules&) const = default;
};

// The config's rules, or a TASPolicy's.
struct TelemetryPolicy {
  MetricRules avoid;
  std::optional<MetricRule> prefer;
  MetricRules label;
  MetricRules deschedule;  // A node that breaks these is labelled `POLICY=violating`.
  std::string fault;

  bool operator==(const TelemetryPolicy&) const = default;
};

struct PrometheusSource {
  PeerAddress peer;
  std::string node_label = "node";
  std::map<std::string, std::string> queries;  // By metric. Any other is asked for by its name.

  bool operator==(const PrometheusSource&) const = default;
};

struct TelemetryConfig {
  std::optional<PrometheusSource> prometheus;  // Or else the custom metrics API.
  absl::Duration period = absl::Seconds(5);
  absl::Duration stale_after = absl::Minutes(2);
  int weight = 10;
  bool tas_policies = false;
  TelemetryPolicy policy;

  bool operator==(const TelemetryConfig&) const = default;
};

inline constexpr size_t kMostMetricRules = 64;  // In one list.
// A name and no more, so that a TASPolicy can put no query to Prometheus.
bool is_metric_name(std::string_view text);

Schema telemetry_schema();
std::optional<TelemetryConfig> read_telemetry(const Field& field);

}  // namespace muster
