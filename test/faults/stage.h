// What all actors of one run share: the clock, the dice, and the record of what happened.
#pragma once

#include <map>
#include <random>
#include <string>

#include <absl/strings/str_cat.h>

#include "test/support/manual_clock.h"

namespace muster::faults {

// How often each kind of thing has happened, so that a test can tell that it was exercised.
using Tally = std::map<std::string, int64_t, std::less<>>;

class Stage {
 public:
  Stage(uint64_t seed, Tally& tally, bool verbose)
      : harsh(seed % 8 == 5), random_(seed), tally_(tally), verbose_(verbose) {}

  // The standard's distributions differ between libraries, and a seed has to replay anywhere.
  int between(int least, int most) { return least + static_cast<int>(random_() % (most - least + 1)); }
  bool chance(int percent) { return between(0, 99) < percent; }
  absl::Duration up_to(absl::Duration most) { return most * between(0, 1000) / 1000; }
  auto& one_of(auto& items) {
    return *std::next(items.begin(), between(0, static_cast<int>(items.size()) - 1));
  }

  // Nothing can cancel it.
  void later(absl::Duration delay, kube::Callback callback) {
    const uint64_t id = ++last_timer_;
    timers_[id] = clock.after(delay, [this, id, callback = std::move(callback)]() mutable {
      timers_.erase(id);
      callback();
    });
  }

  void count(std::string_view what) { ++tally_[std::string(what)]; }
  bool verbose() const { return verbose_; }
  void log(const auto&... parts) {
    if (verbose_) absl::StrAppend(&history, clock.elapsed(), " ", parts..., "\n");
  }
  void expect(bool holds, const auto&... parts) {
    if (!holds && fault.empty()) log("FAULT ", fault = absl::StrCat(parts...));
  }

  // A harsh run crowds the cluster with small pods under a tight budget, and freezes its leaders for long.
  const bool harsh;
  test::ManualClock clock;
  bool stormy = true;  // Faults are injected only then.
  std::string fault;   // The first guarantee that was broken.
  std::string history;

 private:
  std::mt19937_64 random_;
  Tally& tally_;
  bool verbose_;
  uint64_t last_timer_ = 0;
  std::map<uint64_t, kube::Handle> timers_;
};

}  // namespace muster::faults
