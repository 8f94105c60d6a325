// Keeps a reservation pod for each shared GPU for as long as a sharer is bound or being bound to it, and
// tells the binder which GPU that pod got.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "framework/change.h"
#include "framework/plan.h"
#include "scheduler/controllers/reservation_pod.h"

namespace muster {

// Lives on the clock's thread. It starts at most one request for each device, and `transport` bounds their
// sum.
class GpuReservations {
 public:
  static constexpr absl::Duration kReportLimit = absl::Minutes(2);  // Enough to pull the image.
  static constexpr absl::Duration kLeavingLimit = absl::Seconds(20);
  // For this long, a binding that the last leader sent can still land.
  static constexpr absl::Duration kLateBindings = absl::Seconds(35);

  // The ID, or words for the sharer's status.
  using OnId = std::function<void(absl::StatusOr<std::string>)>;

  GpuReservations(kube::Transport& transport, kube::Clock& clock, std::vector<Name> served_shards, OwnPod own,
                  std::function<bool()> may_write);
  ~GpuReservations();

  void configure(const Policy& policy);
  // Takes every Change of the informers.
  void hear(const Change& change);
  // Each Placement counts as a sharer from here until its Outcome, and if bound, until the watch shows it
  // gone.
  void expect(const Plan& plan);
  void settle(const Outcome& outcome);
  // For one device of an expected Placement. `on_id` runs once, and never inside this call.
  kube::Handle identify(const Placement& placement, const GpuId& gpu, OnId on_id);

 private:
  class Keeper;
  std::unique_ptr<Keeper> keeper_;
};

}  // namespace muster
