// One muster process: the real election, informers, engine and binder, wired as scheduler/leader.cc wires
// them. The engine's thread is a pair of queues that take their time.
#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "scheduler/binder/binder.h"
#include "scheduler/cache/informers.h"
#include "scheduler/cycle/engine.h"
#include "scheduler/kube/fenced_transport.h"
#include "scheduler/kube/leader_election.h"
#include "test/faults/process_clock.h"
#include "test/faults/referee.h"

namespace muster::faults {

class Replica {
 public:
  struct Setting {
    std::string identity;
    bool elects = true;
    int max_in_flight = 1;
    absl::Duration search_ration;
    std::function<void(Replica&)> after_write;  // Of a Binding, an eviction or a status.
    std::function<void()> on_exit;              // It may not destroy the Replica.
  };

  Replica(Stage& stage, ApiModel& server, const Weather& weather, Setting setting,
          std::shared_ptr<const Config> config);

  void configure(std::shared_ptr<const Config> config);
  void kill();
  void terminate();
  void freeze(absl::Duration time) { clock_.freeze(time); }

  const Referee& referee() const { return referee_; }
  Network& network() { return network_; }
  // Null unless it leads, and has read the cluster.
  const Engine* engine() const { return cycling_ && !dead_ ? &*engine_ : nullptr; }

 private:
  void lead();
  void note_write(const kube::Request& request, std::shared_ptr<const SentWrite> write);
  void post(kube::Callback message);
  void wake_engine(absl::Duration delay);
  void run_engine();
  void deliver();

  Stage& stage_;
  const ApiModel& server_;
  const Setting setting_;
  std::shared_ptr<const Config> config_;
  ProcessClock clock_;
  Network network_;
  Referee referee_{stage_};
  std::optional<kube::LeaderElection> election_;
  kube::FencedTransport fenced_;
  bool dead_ = false;
  bool draining_ = false;
  kube::Handle drain_limit_;

  std::optional<Engine> engine_;
  bool cycling_ = false;
  int cycles_ = 0;
  std::string holds_;  // As last logged.
  View seen_;          // By the engine.
  View delivered_;     // By the last cycle that reached the binder.
  std::vector<kube::Callback> inbox_;
  kube::Handle engine_step_;
  std::deque<std::pair<Plan, View>> outbox_;
  kube::Handle delivery_;
  std::optional<Binder> binder_;
  std::optional<Informers> informers_;
};

}  // namespace muster::faults
