// What runs only on the leader: fresh informers feed the engine, and the binder carries out its Plans.
// The controllers run beside them.
#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "config/config.h"
#include "scheduler/binder/binder.h"
#include "scheduler/cache/informers.h"
#include "scheduler/controllers/extenders.h"
#include "scheduler/controllers/foreign_binds.h"
#include "scheduler/controllers/gpu_reservations.h"
#include "scheduler/controllers/object_statuses.h"
#include "scheduler/controllers/stand_ins.h"
#include "scheduler/controllers/telemetry_watch.h"
#include "scheduler/controllers/usage_store.h"
#include "scheduler/controllers/volcano_phases.h"
#include "scheduler/dry_run.h"
#include "scheduler/engine_thread.h"
#include "scheduler/front_desk.h"
#include "scheduler/kube/event_loop.h"
#include "scheduler/kube/limited_transport.h"
#include "scheduler/metrics.h"
#include "scheduler/surveyor.h"

namespace muster {

// Lives on the loop's thread. Once it is destroyed, the loop must not run again.
class Leader {
 public:
  struct Services {
    kube::EventLoop& loop;
    kube::Transport& transport;
    Metrics& metrics;
    const ConfigWatch& objects;
    std::function<bool()> still_leading;
    std::function<void()> on_synced;
  };

  struct Role {
    std::vector<Name> scheduler_names;  // Served while the config has no profiles.
    std::vector<Name> shards;           // Empty for all.
    std::string identity;
    // Past use is kept beside the Lease, even where there is no election.
    std::string lease_namespace;
    std::string lease_name;
    bool dry_run = false;  // Nothing is written.
  };

  Leader(Services services, Role role, const Config& config);

  // Call it whenever an object changes too, even if the config stays the same.
  void configure(const Config& config, bool queue_objects_changed);
  // Finishes the gangs whose binding has begun, starts no other, and then runs `done`.
  void drain(kube::Callback done);
  // Null until the cluster has been read.
  FrontDesk* front_desk() { return started_ ? &front_desk_ : nullptr; }

 private:
  // Of a burst of configs, a busy engine takes only the last.
  struct NextConfig {
    std::mutex mutex;
    std::optional<std::pair<Policy, Profiles>> value;
    bool delays_reclaim = false;
  };

  void prepare_for(const Config& config);
  void keep_usage(bool keep);
  void follow_telemetry(const std::optional<TelemetryConfig>& config);
  void hear(Change change);
  void hear_foreign_queues(Change change);
  void start_when_ready();
  void survey_sharers(std::vector<std::string> uids);
  void survey_objects();
  bool may_write() const { return !draining_ && services_.still_leading(); }
  void carry_out(Plan plan);
  void pretend(const Cluster& cluster, Plan plan);

  Services services_;
  Role role_;
  Config config_;
  NextConfig next_config_;
  bool awaits_usage_ = false;
  bool awaits_telemetry_ = false;
  bool started_ = false;
  bool draining_ = false;
  const ForeignBinds foreign_binds_;  // These three come before the engine's thread, which uses them.
  DryRun dry_run_;
  Surveyor surveyor_{services_.loop, services_.metrics, role_.shards};
  EngineThread engine_;
  FrontDesk front_desk_;
  kube::LimitedTransport gpu_transport_;
  GpuReservations gpu_reservations_;  // These two hear nothing in a dry run.
  StandIns stand_ins_;
  Extenders extenders_;
  Binder binder_;
  std::optional<VolcanoPhases> volcano_phases_;  // Until the drain, and never in a dry run.
  std::optional<UsageStore> usage_;
  std::optional<TelemetryWatch> telemetry_;  // From the first config that has any.
  ObjectStatuses statuses_;
  Informers informers_;
};

}  // namespace muster
