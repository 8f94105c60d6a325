#include "scheduler/metrics.h"

#include <array>
#include <utility>

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

namespace muster {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Gauge;
using prometheus::Histogram;

struct Metrics::Series {
  explicit Series(const std::string& lease_name)
      : leading(gauge("leader_election_master_status", "1 on the leader, 0 on a standby.")
                    .Add({{"name", lease_name}})) {}

  Family<Gauge>& gauge(const char* name, const char* help) {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry);
  }
  Family<Counter>& counter(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }
  Family<Histogram>& histogram(const char* name, const char* help) {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
  }

  prometheus::Registry registry;
  Gauge& leading;

  Family<Gauge>& pending = gauge("scheduler_pending_pods", "Pods without a node, by what they wait for.");
  Gauge& active = pending.Add({{"queue", "active"}});
  Gauge& backoff = pending.Add({{"queue", "backoff"}});
  Gauge& unschedulable = pending.Add({{"queue", "unschedulable"}});
  Gauge& gated = pending.Add({{"queue", "gated"}});

  Histogram& cycles = histogram("muster_cycle_duration_seconds", "Time that a scheduling cycle took.")
                          .Add({}, Histogram::BucketBoundaries{0.0001, 0.001, 0.01, 0.1, 1, 10});

  Family<Counter>& placements = counter("muster_placements_total", "Placements, by how their binding ended.");
  // In the order of Outcome::Kind.
  std::array<Counter*, 4> outcomes = {
      &placements.Add({{"result", "bound"}}), &placements.Add({{"result", "overtaken"}}),
      &placements.Add({{"result", "refused"}}), &placements.Add({{"result", "withdrawn"}})};

  Gauge& config_valid =
      gauge("muster_config_valid", "0 while the config file is refused and the last good one is in force.")
          .Add({});
};

Metrics::Metrics(const std::string& lease_name) : series_(std::make_unique<Series>(lease_name)) {
  config_read(true);
}

Metrics::~Metrics() = default;

void Metrics::cycle_ran(const Engine& engine, absl::Duration took) {
  series_->cycles.Observe(absl::ToDoubleSeconds(took));
  const PendingPods& pending = engine.pending();
  series_->active.Set(pending.in_line);
  series_->backoff.Set(pending.backing_off);
  series_->unschedulable.Set(pending.asleep);
  series_->gated.Set(pending.gated);
}

void Metrics::settled(const Outcome& outcome) {
  series_->outcomes.at(std::to_underlying(outcome.kind))->Increment();
}

void Metrics::config_read(bool valid) { series_->config_valid.Set(valid ? 1 : 0); }

void Metrics::set_leading(bool leading) { series_->leading.Set(leading ? 1 : 0); }

std::string Metrics::render() const {
  return prometheus::TextSerializer().Serialize(series_->registry.Collect());
}

}  // namespace muster
