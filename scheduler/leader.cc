#include "scheduler/leader.h"

#include <absl/log/log.h>
#include <absl/strings/escaping.h>
#include <absl/time/clock.h>

#include "plugins/registry.h"

namespace muster {
namespace {

void log_plan(const Plan& plan) {
  for (const Start& start : plan.starts) {
    const Placement& first = start.placements.front();
    if (!start.gang.empty()) {
      LOG(INFO) << (start.repair ? "Completing" : "Binding") << " gang " << first.pod.ns << "/" << start.gang
                << ": " << start.placements.size() << " pod(s)";
    }
  }
  for (const Report& report : plan.reports) {
    VLOG(2) << "Pod " << report.pod.ns << "/" << report.pod.name << " waits ("
            << reason_name(report.wait.reason) << "): " << absl::Utf8SafeCEscape(report.wait.message);
  }
}

}  // namespace

Leader::Leader(Services services, Role role, const Config& config)
    : services_(std::move(services)),
      scheduler_names_(std::move(role.scheduler_names)),
      engine_(policy_of(config, scheduler_names_), make_profiles(config),
              {.served_shards = std::move(role.shards), .observer = &services_.metrics},
              [this](const Engine& engine, Plan plan, absl::Duration took) {
                services_.metrics.cycle_ran(engine, took);
                if (plan.empty()) return;
                log_plan(plan);
                services_.loop.post([this, plan = std::move(plan)]() mutable { carry_out(std::move(plan)); });
              }),
      binder_(services_.transport, services_.loop,
              {.controller = policy_of(config, scheduler_names_).scheduler_names.front().str(),
               .identity = std::move(role.identity)},
              [this](Outcome outcome) {
                services_.metrics.settled(outcome);
                engine_.post(
                    [outcome = std::move(outcome)](Engine& engine) { engine.settle(outcome, absl::Now()); });
              }),
      informers_(
          services_.transport, services_.loop,
          [this](Change change) {
            engine_.post(
                [change = std::move(change)](Engine& engine) mutable { engine.apply(std::move(change)); });
          },
          [this] {
            engine_.post([](Engine& engine) {
              LOG(INFO) << "Scheduling, with " << engine.cluster().nodes().count() << " nodes and "
                        << engine.cluster().pods().size() << " pods in the cluster";
            });
            engine_.start_cycles();
            services_.on_synced();
          }) {
  prepare_for(config);
}

void Leader::prepare_for(const Config& config) {
  informers_.follow_workloads(reads_workloads(config));
  for (const Name& name : policy_of(config, scheduler_names_).scheduler_names) services_.metrics.serve(name);
}

void Leader::configure(const Config& config) {
  prepare_for(config);
  engine_.post([policy = policy_of(config, scheduler_names_), profiles = make_profiles(config)](
                   Engine& engine) mutable { engine.configure(std::move(policy), std::move(profiles)); });
}

void Leader::carry_out(Plan plan) {
  // After a long pause, the Lease may have run out before its timer has had a turn.
  if (services_.still_leading()) binder_.submit(std::move(plan));
}

}  // namespace muster
