// Elects one leader among the processes that share a Lease, by the rules that client-go follows, so
// that either can take over from the other. A Lease fences nothing: stop writing when it is lost.
#pragma once

#include <optional>
#include <string>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "scheduler/kube/clock.h"
#include "scheduler/kube/json.h"
#include "scheduler/kube/transport.h"

namespace muster::kube {

struct ElectionSettings {
  std::string lease_name;
  std::string lease_namespace = "kube-system";
  std::string identity;  // See unique_identity().
  absl::Duration lease_duration = absl::Seconds(15);
  absl::Duration renew_deadline = absl::Seconds(10);
  absl::Duration retry_period = absl::Seconds(2);

  // Needs the three names, and lease_duration > renew_deadline > 1.2 * retry_period > 0.
  absl::Status validate() const;
};

// The host's name and a random suffix.
std::string unique_identity();

class LeaderElection {
 public:
  // Starts campaigning, with settings that are valid. Each callback runs at most once and may destroy
  // this object. `on_lost` runs when renew_deadline has passed since the last successful renewal was
  // sent, or when another holder is seen; the campaign is then over.
  LeaderElection(Transport& transport, Clock& clock, ElectionSettings settings, Callback on_elected,
                 Callback on_lost);
  LeaderElection(const LeaderElection&) = delete;

  // Also false if the deadline has passed and `on_lost` is yet to run, as after a long pause.
  bool is_leader() const;

  // Ends the campaign without `on_lost`, and gives up the Lease if it is ours, so that a standby need
  // not wait for it to expire. `done` runs within retry_period, whether or not that worked.
  void release(Callback done);

 private:
  Request lease_request(const char* method, const Json& body = {}) const;
  void attempt();
  void read();
  void on_read(const absl::StatusOr<Response>& result);
  void write(Json lease, bool create);
  void on_written(const absl::StatusOr<Response>& result, absl::Duration sent_at);
  void observe(Json lease);
  void report(const absl::StatusOr<Response>& result);
  void attempt_later();
  void lose();
  void vacate();
  void finish_release();

  Transport& transport_;
  Clock& clock_;
  const ElectionSettings settings_;
  Callback on_elected_;
  Callback on_lost_;
  Callback on_released_;

  Json lease_;                   // As last read or written.
  bool lease_is_fresh_ = false;  // Our own write was the last that we know of.
  bool may_hold_ = false;        // Some write of ours may have landed.
  absl::Duration observed_at_;   // When its spec last changed, on our own clock.
  std::optional<absl::Duration> leading_until_;
  std::optional<int> reported_status_;  // Of the failure last logged; 0 if it had no reply.

  Handle step_;  // The request in flight, or the pause before the next.
  Handle deadline_;
};

}  // namespace muster::kube
