// A Clock that moves only when a test moves it.
#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "scheduler/kube/clock.h"

namespace muster::test {

class ManualClock final : public kube::Clock {
 public:
  ~ManualClock() override;

  absl::Time now() const override { return start_ + elapsed_; }
  absl::Duration elapsed() const override { return elapsed_; }
  kube::Handle after(absl::Duration delay, kube::Callback callback) override;

  // Runs each timer that comes due, at its own time, including those that the callbacks set.
  void advance(absl::Duration duration);
  // Runs what is due already.
  void settle() { advance(absl::ZeroDuration()); }
  // Moves time on with no timer running, as when the process is frozen.
  void skip(absl::Duration duration) { elapsed_ += duration; }

 private:
  absl::Time start_ = absl::FromUnixSeconds(1'767'225'600);  // 2026-01-01T00:00:00Z
  absl::Duration elapsed_;
  uint64_t timers_started_ = 0;
  std::map<std::pair<absl::Duration, uint64_t>, kube::Callback> timers_;
};

}  // namespace muster::test
