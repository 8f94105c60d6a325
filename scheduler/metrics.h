// The daemon's Prometheus metrics: kube-scheduler's stable ones under their own names, and muster's.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <absl/time/clock.h>
#include <absl/time/time.h>

#include "framework/plan.h"
#include "scheduler/cycle/engine.h"
#include "scheduler/cycle/observer.h"

namespace muster {

struct Findings;

// As an Observer it belongs to the engine's thread. Any thread may call the rest.
class Metrics final : public Observer {
 public:
  enum class Action { kBind, kEvict, kWait };

  // In a dry run, the series of bindings and victims stay at 0, and would() counts in their place.
  explicit Metrics(const std::string& lease_name, bool dry_run = false);
  ~Metrics() override;

  void gangs_changed(std::span<const GangId> gangs) override;
  void turn_began() override;
  void phase_ended(Phase phase, const Pod& pod, bool succeeded) override;
  void attempted(const Pod& pod, bool placed) override;
  void evicting(size_t victims) override;
  void answered(const Pod& pod, bool bound, absl::Time now) override;
  void starting(const Gang& gang, std::span<Pod* const> members) override;
  void condemned(const Pod& victim, Ground ground, bool moves) override;
  void placement_ended(const PodRef& pod, bool bound, absl::Time now) override;
  void eviction_ended(const PodRef& victim, bool evicted) override;

  // These two are for the engine's thread too, and take turns. The gangs are all that may have a waiting pod.
  std::vector<GangId> gangs_to_survey();
  // GPU-seconds grow at the rates that the findings show, until the next.
  void surveyed(Findings findings, absl::Time now);

  void cycle_ran(const Engine& engine, absl::Duration took);
  void settled(const Outcome& outcome);
  void api_request_ended(std::string_view verb, std::string_view resource, std::string code, bool failed);
  void describe_build(const std::string& version, const std::string& commit);
  void would(Action action);  // Only in a dry run.
  void bound_by_another(const Name& scheduler);
  void config_read(bool valid);
  // How many cluster objects of one of muster's three kinds are not accepted.
  void objects_refused(std::string_view kind, int count);
  void set_leading(bool leading);
  // Makes the scheduler's series exist before its first pod, so that rates and alerts have a 0 to start from.
  void serve(const Name& scheduler);

  // In Prometheus' text format.
  std::string render(absl::Time now = absl::Now()) const;

 private:
  struct Series;
  std::unique_ptr<Series> series_;
  const bool dry_run_;
  std::chrono::steady_clock::time_point turn_began_;
  std::chrono::steady_clock::time_point phase_began_;
};

}  // namespace muster
