// What runs only on the leader: fresh informers feed the engine, and the binder carries out its Plans.
#pragma once

#include <functional>
#include <memory>

#include "config/config.h"
#include "scheduler/binder/binder.h"
#include "scheduler/cache/informers.h"
#include "scheduler/engine_thread.h"
#include "scheduler/kube/event_loop.h"
#include "scheduler/metrics.h"

namespace muster {

// Lives on the loop's thread. Once it is destroyed, the loop must not run again.
class Leader {
 public:
  struct Services {
    kube::EventLoop& loop;
    kube::Transport& transport;
    Metrics& metrics;
    std::function<bool()> still_leading;
    std::function<void()> on_synced;
  };

  struct Role {
    std::vector<Name> scheduler_names;  // Served while the config has no profiles.
    std::vector<Name> shards;           // Empty for all.
    std::string identity;
  };

  Leader(Services services, Role role, const Config& config);

  void configure(const Config& config);
  // Finishes the gangs whose binding has begun, starts no other, and then runs `done`.
  void drain(kube::Callback done) { binder_.drain(std::move(done)); }

 private:
  void prepare_for(const Config& config);
  void carry_out(Plan plan);

  Services services_;
  std::vector<Name> scheduler_names_;
  EngineThread engine_;
  Binder binder_;
  Informers informers_;
};

}  // namespace muster
