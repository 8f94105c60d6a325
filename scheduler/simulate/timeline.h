// A simulation's state at even steps of its time or its arrivals. However long it runs, the samples are few.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "framework/name.h"

namespace muster::simulate {

// Amounts are of GPUs, or of cores in a cluster that has none.
struct Sample {
  struct Standing {
    double used = 0;
    double share = 0;
  };

  double at = 0;  // Seconds into a replay, or else the amount that has arrived.
  size_t waiting = 0;
  std::map<Name, Standing> queues;  // Of each queue's own pods.
};

class Timeline {
 public:
  static constexpr int64_t kMostSamples = 600;

  // The state that `take(step)` gives has held since the last call, for all steps before `end`.
  void hold_until(int64_t end, auto take) {
    while (end / stride_ >= kMostSamples) thin();
    while (next_step() < end) samples_.push_back(take(next_step()));
  }

  std::vector<Sample> samples() && { return std::move(samples_); }

 private:
  int64_t next_step() const { return std::ssize(samples_) * stride_; }

  void thin() {
    const size_t kept = (samples_.size() + 1) / 2;
    for (size_t i = 1; i < kept; ++i) samples_[i] = std::move(samples_[2 * i]);
    samples_.resize(kept);
    stride_ *= 2;
  }

  std::vector<Sample> samples_;
  int64_t stride_ = 1;
};

}  // namespace muster::simulate
