// The daemon's Prometheus metrics. Any thread may call any method.
#pragma once

#include <memory>
#include <string>

#include <absl/time/time.h>

#include "framework/plan.h"
#include "scheduler/cycle/engine.h"

namespace muster {

class Metrics {
 public:
  explicit Metrics(const std::string& lease_name);
  ~Metrics();

  void cycle_ran(const Engine& engine, absl::Duration took);
  void settled(const Outcome& outcome);
  void config_read(bool valid);
  void set_leading(bool leading);

  // In Prometheus' text format.
  std::string render() const;

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace muster
