#include "scheduler/kube/event_loop.h"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <optional>
#include <utility>

#include <absl/time/clock.h>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

namespace muster::kube {

namespace asio = boost::asio;

struct EventLoop::State {
  asio::io_context context{1};
  asio::executor_work_guard<asio::io_context::executor_type> keep_running{context.get_executor()};
  std::optional<asio::signal_set> signals;
  Callback on_signal;
  absl::Duration linger;

  void wait_for_signal() {
    signals->async_wait([this](boost::system::error_code error, int) {
      if (error) return;
      wait_for_signal();
      on_signal();
    });
  }
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}
EventLoop::~EventLoop() = default;

void EventLoop::run() {
  while (state_->context.run_one() > 0) {
    state_->context.poll();
    absl::SleepFor(std::exchange(state_->linger, absl::ZeroDuration()));
  }
  state_->context.restart();
}

void EventLoop::stop() { state_->context.stop(); }

void EventLoop::linger(absl::Duration time) { state_->linger = time; }

void EventLoop::post(Callback callback) { asio::post(state_->context, std::move(callback)); }

void EventLoop::on_termination_signal(Callback callback) {
  state_->on_signal = std::move(callback);
  if (state_->signals) return;
  state_->signals.emplace(state_->context, SIGTERM, SIGINT);
  state_->wait_for_signal();
}

absl::Time EventLoop::now() const { return absl::FromChrono(std::chrono::system_clock::now()); }

absl::Duration EventLoop::elapsed() const {
  return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

Handle EventLoop::after(absl::Duration delay, Callback callback) {
  struct Timer {
    asio::steady_timer timer;
    Callback callback;
  };
  auto pending = std::make_shared<Timer>(asio::steady_timer(state_->context), std::move(callback));
  pending->timer.expires_after(absl::ToChronoNanoseconds(std::max(delay, absl::ZeroDuration())));
  // Asio cannot recall a wait that has already expired, so the Handle's ownership is what decides.
  pending->timer.async_wait([weak = std::weak_ptr(pending)](boost::system::error_code) {
    if (const std::shared_ptr<Timer> due = weak.lock()) std::exchange(due->callback, nullptr)();
  });
  return Handle([owner = std::move(pending)] {});
}

asio::io_context& EventLoop::context() { return state_->context; }

}  // namespace muster::kube
