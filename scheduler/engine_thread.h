// Runs the Engine on a thread of its own, so that a long cycle delays no watch, probe or Lease renewal.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "scheduler/cycle/engine.h"

namespace muster {

class EngineThread {
 public:
  using Message = std::move_only_function<void(Engine&)>;
  // Runs on the engine's thread after each cycle, with the time that the cycle took.
  using OnCycle = std::function<void(const Engine&, Plan, absl::Duration)>;

  EngineThread(Policy policy, Profiles profiles, EngineOptions options, OnCycle on_cycle);

  // Messages are handled in order, and all that have arrived before the next cycle. Any thread may call it.
  void post(Message message);
  // No cycle runs before this, which comes after the messages that fill the Cluster.
  void start_cycles();

 private:
  void run(const std::stop_token& stop);

  Engine engine_;
  bool cycling_ = false;
  OnCycle on_cycle_;

  std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::vector<Message> inbox_;
  std::jthread thread_;  // Last, so that it stops before the rest is destroyed.
};

}  // namespace muster
