// What the engine tells whoever measures it. The engine reads no clock, so an observer that wants
// durations takes the time itself.
#pragma once

#include <absl/time/time.h>

#include "framework/pod.h"

namespace muster {

struct Observer {
  enum class Phase { kAdmission, kSearch, kPreemption };

  virtual ~Observer() = default;

  virtual void turn_began() {}
  // Each phase begins where the one before it, or the turn, did. `pod` is one of the gang's.
  virtual void phase_ended(Phase /*phase*/, const Pod& /*pod*/, bool /*succeeded*/) {}
  virtual void attempted(const Pod& /*pod*/, bool /*placed*/) {}
  virtual void evicting(size_t /*victims*/) {}
  // The API server has answered a binding.
  virtual void answered(const Pod& /*pod*/, bool /*bound*/, absl::Time /*now*/) {}
};

inline Observer unobserved;

}  // namespace muster
