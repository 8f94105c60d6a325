// A step that must succeed for every member of a Start before any of them is bound.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "framework/plan.h"
#include "scheduler/kube/clock.h"
#include "scheduler/kube/transport.h"

namespace muster::binder {

// Destroying it cancels whatever it has not yet sent.
class Preparation {
 public:
  struct Failure {
    std::string uid;      // Of the member that cannot start.
    std::string message;  // For its status.
  };
  // Runs once, never inside the call that makes the Preparation, and does not destroy it.
  using OnDone = std::function<void(std::optional<Failure>)>;

  virtual ~Preparation() = default;
};

}  // namespace muster::binder
