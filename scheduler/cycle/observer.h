// What the engine tells whoever measures it. The engine reads no clock, so an observer that wants
// durations takes the time itself.
#pragma once

#include <span>

#include <absl/time/time.h>

#include "framework/gang.h"
#include "framework/pod.h"

namespace muster {

enum class Ground;

struct Observer {
  enum class Phase { kAdmission, kSearch, kPreemption };

  virtual ~Observer() = default;

  // As a cycle begins. Every gang that has gained a waiting pod is among them, and may be there twice.
  virtual void gangs_changed(std::span<const GangId> /*gangs*/) {}
  virtual void turn_began() {}
  // Each phase begins where the one before it, or the turn, did. `pod` is one of the gang's.
  virtual void phase_ended(Phase /*phase*/, const Pod& /*pod*/, bool /*succeeded*/) {}
  virtual void attempted(const Pod& /*pod*/, bool /*placed*/) {}
  virtual void evicting(size_t /*victims*/) {}
  // The API server has answered a binding.
  virtual void answered(const Pod& /*pod*/, bool /*bound*/, absl::Time /*now*/) {}
  // Once these are bound, the gang is at its minimum.
  virtual void starting(const Gang& /*gang*/, std::span<Pod* const> /*members*/) {}
  // The ground means nothing for a pod that is only moved.
  virtual void condemned(const Pod& /*victim*/, Ground /*ground*/, bool /*moves*/) {}
  // Each placement and each eviction ends once.
  virtual void placement_ended(const PodRef& /*pod*/, bool /*bound*/, absl::Time /*now*/) {}
  virtual void eviction_ended(const PodRef& /*victim*/, bool /*evicted*/) {}
};

inline Observer unobserved;

}  // namespace muster
