// Reads one metric for all nodes, from Prometheus or from the custom metrics API.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "config/telemetry.h"
#include "framework/telemetry.h"
#include "scheduler/kube/clock.h"
#include "scheduler/kube/transport.h"

namespace muster {

class MetricReader {
 public:
  // `transport` leads to the source that `config` names. `on_end` runs when a read has ended, in any way.
  MetricReader(kube::Transport& transport, kube::Clock& clock, const TelemetryConfig& config,
               std::string metric, std::function<void()> on_end);
  MetricReader(const MetricReader&) = delete;

  // Does nothing while a read is under way.
  void read();
  bool has_tried() const { return tried_; }
  // Null if there are none that are fresh.
  std::shared_ptr<const NodeValues> values() const;

 private:
  void on_reply(const absl::StatusOr<kube::Response>& result);
  absl::StatusOr<NodeValues> from_prometheus(const kube::Response& response,
                                             const PrometheusSource& source) const;
  absl::StatusOr<NodeValues> from_metrics_api(const kube::Response& response) const;

  kube::Transport& transport_;
  kube::Clock& clock_;
  const TelemetryConfig& config_;
  const std::string metric_;
  std::function<void()> on_end_;
  std::optional<kube::Handle> reading_;
  bool older_version_ = false;  // Of the custom metrics API.
  bool tried_ = false;
  bool failing_ = false;
  std::shared_ptr<const NodeValues> values_;
  absl::Duration read_at_;
};

}  // namespace muster
