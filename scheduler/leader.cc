#include "scheduler/leader.h"

#include <memory>
#include <utility>

#include <absl/log/log.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "plugins/registry.h"
#include "scheduler/object_reports.h"

namespace muster {
namespace {

constexpr int kGpuRequests = 16;  // In flight for reservation pods.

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
      role_(std::move(role)),
      config_(config),
      foreign_binds_(role_.shards, absl::Now(),
                     [this](const Name& scheduler) { services_.metrics.bound_by_another(scheduler); }),
      dry_run_(services_.metrics),
      engine_(policy_of(config, role_.scheduler_names), make_profiles(config),
              {.served_shards = role_.shards,
               .observer = &services_.metrics,
               .consults_extenders = !role_.dry_run,
               .search_ration = kLiveSearchRation},
              [this](const Engine& engine, Plan plan, absl::Duration took) {
                services_.metrics.cycle_ran(engine, took);
                surveyor_.note_change();
                if (role_.dry_run) return pretend(engine.cluster(), std::move(plan));
                if (plan.empty()) return;
                log_plan(plan);
                services_.loop.post([this, plan = std::move(plan)]() mutable { carry_out(std::move(plan)); });
              }),
      front_desk_(engine_, config),
      gpu_transport_(services_.transport, kGpuRequests),
      gpu_reservations_(gpu_transport_, services_.loop, role_.shards, OwnPod::from_environment(),
                        [this] { return may_write(); }),
      stand_ins_(services_.transport, services_.loop, role_.shards,
                 std::bind_front(&Leader::survey_sharers, this), [this] { return may_write(); }),
      extenders_(services_.loop, services_.transport,
                 [this](ExtenderAnswer answer) {
                   engine_.post([answer = std::move(answer)](Engine& engine) mutable {
                     engine.advise(std::move(answer));
                   });
                 }),
      binder_(services_.transport, services_.loop,
              {.controller = policy_of(config, role_.scheduler_names).scheduler_names.front().str(),
               .identity = role_.identity,
               .identify_gpu = std::bind_front(&GpuReservations::identify, &gpu_reservations_),
               .delegate = std::bind_front(&Extenders::bind, &extenders_)},
              [this](Outcome outcome) {
                services_.metrics.settled(outcome);
                gpu_reservations_.settle(outcome);
                engine_.post(
                    [outcome = std::move(outcome)](Engine& engine) { engine.settle(outcome, absl::Now()); });
              }),
      statuses_(
          services_.transport, services_.loop, services_.objects, [this] { survey_objects(); },
          [this] { return may_write(); }),
      informers_(
          services_.transport, services_.loop, [this](Change change) { hear(std::move(change)); },
          [this] { start_when_ready(); }) {
  if (!role_.dry_run) volcano_phases_.emplace(services_.transport, services_.loop, services_.still_leading);
  prepare_for(config);
}

void Leader::prepare_for(const Config& config) {
  informers_.follow_workloads(reads_workloads(config));
  const Policy policy = policy_of(config, role_.scheduler_names);
  const std::vector<Name>& names = policy.scheduler_names;
  for (const Name& name : names) services_.metrics.serve(name);
  if (draining_) return;
  if (volcano_phases_) volcano_phases_->serve(names);
  gpu_reservations_.configure(policy);
  stand_ins_.configure(policy);
  if (!role_.dry_run) extenders_.configure(extenders_of(config));
  follow_telemetry(config.telemetry);
  keep_usage(config.sharing.usage_half_life.has_value());
}

// The first cycle waits for the first metrics, or a new leader would fill the nodes that the last avoided.
void Leader::follow_telemetry(const std::optional<TelemetryConfig>& config) {
  if (config && !telemetry_) {
    awaits_telemetry_ = true;
    const auto publish = [this](TelemetryChange change) {
      engine_.post([change = std::move(change)](Engine& engine) { engine.apply(change); });
    };
    const auto ready = [this] {
      awaits_telemetry_ = false;
      start_when_ready();
    };
    telemetry_.emplace(
        services_.loop, services_.transport,
        TelemetryWatch::Callbacks{publish, [this] { return !role_.dry_run && may_write(); }, ready});
  }
  if (telemetry_) telemetry_->configure(config);
}

void Leader::keep_usage(bool keep) {
  if (keep == usage_.has_value()) return;
  awaits_usage_ = keep;
  if (!keep) {
    usage_.reset();
    return start_when_ready();
  }
  const auto restore = [this](RecentUse use) {
    engine_.post([use = std::move(use)](Engine& engine) { engine.restore(use); });
  };
  const auto ready = [this] {
    awaits_usage_ = false;
    start_when_ready();
  };
  usage_.emplace(
      services_.transport, services_.loop, role_.lease_namespace, role_.lease_name + "-usage",
      UsageStore::Callbacks{.still_leading = services_.still_leading, .restore = restore, .ready = ready});
}

void Leader::hear(Change change) {
  surveyor_.note_change();
  if (volcano_phases_) volcano_phases_->hear(change);
  if (!role_.dry_run) {
    gpu_reservations_.hear(change);
    stand_ins_.hear(change);
    if (started_) statuses_.touch(false);
  }
  if (const auto* declared = std::get_if<DeclarationChange>(&change);
      started_ && declared != nullptr && declared->is_of_queues()) {
    return hear_foreign_queues(std::move(change));
  }
  engine_.post([this, change = std::move(change)](Engine& engine) mutable {
    if (!role_.dry_run) foreign_binds_.inspect(engine.cluster(), change, absl::Now());
    engine.apply(std::move(change));
  });
}

// Other schedulers' Queue objects are applied one at a time too.
void Leader::hear_foreign_queues(Change change) {
  engine_.post([change = std::move(change)](Engine& engine) mutable {
    const std::vector<QueueSpec> before = engine.cluster().declarations().queues();
    engine.apply(std::move(change));
    if (engine.cluster().declarations().queues() != before) engine.delay_reclaim(absl::Now());
  });
}

void Leader::start_when_ready() {
  if (!informers_.synced() || awaits_usage_ || awaits_telemetry_ || std::exchange(started_, true)) return;
  engine_.post([](Engine& engine) {
    LOG(INFO) << "Scheduling, with " << engine.cluster().nodes().count() << " nodes and "
              << engine.cluster().pods().size() << " pods in the cluster";
  });
  if (services_.objects.any_queue_unobserved())
    engine_.post([](Engine& engine) { engine.delay_reclaim(absl::Now()); });
  engine_.start_cycles();
  surveyor_.start(engine_);
  stand_ins_.start();
  if (!role_.dry_run) statuses_.touch(true);
  services_.on_synced();
}

void Leader::configure(const Config& config, bool queue_objects_changed) {
  if (started_ && !role_.dry_run) statuses_.touch(true);
  if (config == config_) return;
  config_ = config;
  // The engine has to know that TASPolicies count before it stops heeding their resource.
  if (!draining_) follow_telemetry(config.telemetry);
  {
    const std::scoped_lock lock(next_config_.mutex);
    next_config_.value.emplace(policy_of(config, role_.scheduler_names), make_profiles(config));
    next_config_.delays_reclaim |= queue_objects_changed;
  }
  engine_.post([this](Engine& engine) {
    std::unique_lock lock(next_config_.mutex);
    auto next = std::exchange(next_config_.value, std::nullopt);
    const bool delays_reclaim = std::exchange(next_config_.delays_reclaim, false);
    lock.unlock();
    if (next) engine.configure(std::move(next->first), std::move(next->second));
    if (delays_reclaim) engine.delay_reclaim(absl::Now());
  });
  surveyor_.note_change();
  front_desk_.configure(config);
  prepare_for(config);
}

void Leader::drain(kube::Callback done) {
  draining_ = true;
  volcano_phases_.reset();
  if (!usage_) return binder_.drain(std::move(done));
  binder_.drain([this, done = std::move(done)]() mutable { usage_->drain(std::move(done)); });
}

void Leader::survey_sharers(std::vector<std::string> uids) {
  engine_.post([this, uids = std::move(uids), all_shards = role_.shards.empty()](Engine& engine) {
    services_.loop.post(
        [this, wanted = stand_ins_for(engine.cluster(), uids, all_shards)] { stand_ins_.want(wanted); });
  });
}

void Leader::survey_objects() {
  const ShardOwner owner{role_.shards, absl::StrCat(role_.lease_namespace, "/", role_.lease_name),
                         role_.identity};
  ObjectReports reports =
      begin_reports(services_.objects, policy_of(config_, role_.scheduler_names).scheduler_names);
  engine_.post([this, owner, reports = std::move(reports)](Engine& engine) mutable {
    const absl::Time began = absl::Now();
    finish_reports(engine.cluster(), owner, reports);
    services_.loop.post([this, reports = std::move(reports), took = absl::Now() - began]() mutable {
      for (const ObjectKind kind : kObjectKinds)
        services_.metrics.objects_refused(kind_name(kind), refused_in(reports, kind));
      statuses_.want(std::move(reports), took);
    });
  });
}

void Leader::carry_out(Plan plan) {
  // After a long pause, the Lease may have run out before its timer has had a turn.
  if (!services_.still_leading()) return;
  if (usage_ && plan.recent_use) usage_->save(*std::exchange(plan.recent_use, std::nullopt));
  for (Consultation& question : std::exchange(plan.consultations, {})) {
    if (!draining_) extenders_.consult(std::move(question));
  }
  gpu_reservations_.expect(plan);
  binder_.submit(std::move(plan));
}

// On the engine's thread. The binder and the usage store are given nothing, and so write nothing.
void Leader::pretend(const Cluster& cluster, Plan plan) {
  std::vector<Outcome> outcomes = dry_run_.pretend(cluster, std::move(plan));
  if (outcomes.empty()) return;
  engine_.post([outcomes = std::move(outcomes)](Engine& engine) {
    for (const Outcome& outcome : outcomes) engine.settle(outcome, absl::Now());
  });
}

}  // namespace muster
