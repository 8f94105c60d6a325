#include "test/support/manual_clock.h"

#include <algorithm>

namespace muster::test {

// A callback may own Handles, which reach back into the map, so each leaves it before it is destroyed.
ManualClock::~ManualClock() {
  while (!timers_.empty()) timers_.extract(timers_.begin());
}

kube::Handle ManualClock::after(absl::Duration delay, kube::Callback callback) {
  const std::pair key(elapsed_ + std::max(delay, absl::ZeroDuration()), timers_started_++);
  timers_.emplace(key, std::move(callback));
  return kube::Handle([this, key] { timers_.extract(key); });
}

void ManualClock::advance(absl::Duration duration) {
  const absl::Duration end = elapsed_ + duration;
  while (!timers_.empty() && timers_.begin()->first.first <= end) {
    auto timer = timers_.extract(timers_.begin());
    elapsed_ = std::max(elapsed_, timer.key().first);
    timer.mapped()();
  }
  elapsed_ = std::max(elapsed_, end);
}

}  // namespace muster::test
