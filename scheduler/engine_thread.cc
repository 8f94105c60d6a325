#include "scheduler/engine_thread.h"

#include <chrono>

#include <absl/time/clock.h>

namespace muster {

EngineThread::EngineThread(Policy policy, Profiles profiles, EngineOptions options, OnCycle on_cycle)
    : engine_(std::move(policy), std::move(profiles), std::move(options)),
      on_cycle_(std::move(on_cycle)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void EngineThread::post(Message message) {
  {
    const std::scoped_lock lock(mutex_);
    inbox_.push_back(std::move(message));
  }
  arrived_.notify_one();
}

void EngineThread::start_cycles() {
  post([this](Engine&) { cycling_ = true; });
}

void EngineThread::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const absl::Time due = cycling_ ? engine_.due() : absl::InfiniteFuture();
    const absl::Duration pause = std::clamp(due - absl::Now(), absl::ZeroDuration(), absl::Hours(1));
    std::vector<Message> messages;
    {
      std::unique_lock lock(mutex_);
      arrived_.wait_for(lock, stop, absl::ToChronoNanoseconds(pause), [this] { return !inbox_.empty(); });
      messages.swap(inbox_);
    }
    for (Message& message : messages) message(engine_);

    const absl::Time now = absl::Now();
    if (!cycling_ || engine_.due() > now) continue;
    const auto began = std::chrono::steady_clock::now();
    Plan plan = engine_.run(now);
    on_cycle_(engine_, std::move(plan), absl::FromChrono(std::chrono::steady_clock::now() - began));
  }
}

}  // namespace muster
