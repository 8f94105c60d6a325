// Time, and the rules that every asynchronous call in this folder follows:
//  - All calls and callbacks happen on one thread.
//  - A callback never runs inside the call that starts it.
//  - The call returns a Handle. Once that is destroyed, the callback never runs.
#pragma once

#include <functional>
#include <utility>

#include <absl/time/time.h>

namespace muster::kube {

using Callback = std::move_only_function<void()>;

// Owns a pending operation, and cancels it when destroyed or assigned to. That is safe inside the
// operation's own callback, and does nothing once the operation has finished. A Handle must not
// outlive the Clock or Transport that gave it out.
class [[nodiscard]] Handle {
 public:
  Handle() = default;
  explicit Handle(Callback cancel) : cancel_(std::move(cancel)) {}
  Handle(Handle&& other) noexcept : cancel_(std::exchange(other.cancel_, nullptr)) {}
  Handle& operator=(Handle&& other) noexcept {
    Callback old = std::exchange(cancel_, std::exchange(other.cancel_, nullptr));
    if (old) old();
    return *this;
  }
  ~Handle() { reset(); }

  void reset() {
    if (Callback cancel = std::exchange(cancel_, nullptr)) cancel();
  }

 private:
  Callback cancel_;
};

class Clock {
 public:
  virtual ~Clock() = default;

  // Wall time, for timestamps. It can jump.
  virtual absl::Time now() const = 0;
  // Monotonic time since some fixed instant, for intervals.
  virtual absl::Duration elapsed() const = 0;
  // Runs `callback` once, when `delay` has passed.
  virtual Handle after(absl::Duration delay, Callback callback) = 0;
};

}  // namespace muster::kube
