// Follows the telemetry policies and the metrics that they name, tells the engine what they make of the
// nodes, and has nodes labelled.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "scheduler/controllers/metric_reader.h"
#include "scheduler/controllers/node_labeller.h"
#include "scheduler/controllers/peer_transport.h"
#include "scheduler/controllers/tas_policy.h"

namespace muster {

// Lives on the loop's thread.
class TelemetryWatch {
 public:
  struct Callbacks {
    std::function<void(TelemetryChange)> publish;
    std::function<bool()> may_write;
    // Runs once, after every metric has been tried and published, or 2 s have passed.
    std::function<void()> ready;
  };

  TelemetryWatch(kube::EventLoop& loop, kube::Transport& api, Callbacks callbacks)
      : loop_(loop), api_(api), callbacks_(std::move(callbacks)) {}

  // With no config, it only takes its labels off the nodes.
  void configure(const std::optional<TelemetryConfig>& config);

 private:
  using PolicyKey = std::pair<Name, Name>;  // Namespace and name.
  struct Followed {
    TelemetryPolicy policy;
    absl::Time created;
    std::string limit_passed;  // If so, its metrics are not read.
  };
  using NamedPolicy = std::pair<PolicyKey, Followed>;

  void watch_policies();
  void on_policies();
  std::set<std::string> admit_policies();
  void await_first_values();
  void tick();
  void publish_soon();
  void publish();

  kube::EventLoop& loop_;
  kube::Transport& api_;
  Callbacks callbacks_;
  TelemetryConfig config_;
  bool configured_ = false;
  std::optional<PeerTransport> prometheus_;
  std::map<std::string, MetricReader> readers_;
  std::optional<std::map<PolicyKey, Followed>> policies_;  // Null until they have been listed.
  bool awaits_policies_ = false;
  std::optional<kube::TypedReflector<TasPolicyObject, NamedPolicy>> policy_watch_;
  std::optional<NodeLabeller> labeller_;
  std::shared_ptr<const Telemetry> published_ = std::make_shared<Telemetry>();
  bool publishing_ = false;
  kube::Handle publication_;
  kube::Handle tick_;
  bool patient_ = false;
  kube::Handle patience_;
};

}  // namespace muster
