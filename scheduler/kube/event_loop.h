// The real Clock: timers, sockets and signals, served by the thread that calls run().
#pragma once

#include <memory>

#include "scheduler/kube/clock.h"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming): the name is Asio's.
}

namespace muster::kube {

class EventLoop final : public Clock {
 public:
  EventLoop();
  ~EventLoop() override;

  // Runs callbacks until stop(), even with nothing pending. It can be called again afterwards.
  void run();
  // Makes run() return; if it is not running, the next run() returns at once. Any thread may call it.
  void stop();
  // Runs `callback` on the loop, in the order posted. Any thread may call it.
  void post(Callback callback);
  // Has the loop sleep, once, when it next runs out of work, so that it wakes to several things together.
  void linger(absl::Duration time);
  // Runs `callback` on the loop for each SIGTERM or SIGINT, in place of ending the process.
  void on_termination_signal(Callback callback);

  // Any thread may read the time.
  absl::Time now() const override;
  absl::Duration elapsed() const override;
  Handle after(absl::Duration delay, Callback callback) override;

  // For code that opens sockets on this loop.
  boost::asio::io_context& context();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace muster::kube
