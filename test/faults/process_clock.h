// One process's clock, whose timers stand still while the process is frozen.
#pragma once

#include <memory>

#include "test/faults/stage.h"

namespace muster::faults {

class ProcessClock final : public kube::Clock {
 public:
  explicit ProcessClock(Stage& stage) : stage_(stage), world_(stage.clock) {}

  absl::Time now() const override { return world_.now(); }
  absl::Duration elapsed() const override { return world_.elapsed(); }
  kube::Handle after(absl::Duration delay, kube::Callback callback) override {
    auto timer = std::make_shared<Timer>(std::move(callback));
    arm(*timer, delay);
    return kube::Handle([timer] {});
  }

  void freeze(absl::Duration time) { thaws_at_ = std::max(thaws_at_, elapsed() + time); }

 private:
  struct Timer {
    kube::Callback callback;
    kube::Handle armed;
  };

  void arm(Timer& timer, absl::Duration delay) {
    timer.armed = world_.after(delay, [this, &timer] {
      if (elapsed() < thaws_at_) {
        // What fell due meanwhile runs in any order, so a reply can come before the end of the Lease.
        const absl::Duration shuffle =
            stage_.harsh ? stage_.up_to(absl::Milliseconds(50)) : absl::ZeroDuration();
        return arm(timer, thaws_at_ - elapsed() + shuffle);
      }
      std::exchange(timer.callback, nullptr)();
    });
  }

  Stage& stage_;
  kube::Clock& world_;
  absl::Duration thaws_at_;
};

}  // namespace muster::faults
