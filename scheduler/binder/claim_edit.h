// Brings one ResourceClaim to a wanted state: reads it, and patches it under a version check until there
// is nothing left to change. Edits of one claim take turns, in the order in which they were made, so
// that pods which share a claim do not conflict with each other.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "framework/pod_claims.h"
#include "scheduler/binder/claim_desk.h"
#include "scheduler/binder/replies.h"
#include "scheduler/kube/clock.h"
#include "scheduler/kube/json.h"

namespace muster::binder {

class ClaimEdit {
 public:
  // A merge patch. One that has a `status` goes to that subresource. Null if nothing is left to change.
  using Patch = absl::StatusOr<kube::Json>;
  // Gets the claim as it is now, or null if it is gone.
  using Decide = std::function<Patch(const kube::Json& claim)>;
  // No write of the edit can land after this. It may destroy the ClaimEdit.
  using OnDone = std::function<void(const absl::Status&)>;

  ClaimEdit(ClaimDesk& desk, ClaimRef claim, Decide decide, OnDone on_done);
  ClaimEdit(const ClaimEdit&) = delete;
  ClaimEdit& operator=(const ClaimEdit&) = delete;
  ~ClaimEdit() { leave_line(); }

  // A patch that changes only the claim's version, and so voids any write that may be on its way.
  static kube::Json fence(const kube::Json& claim);

 private:
  void read();
  void read_after(absl::Duration pause);
  void consider(const kube::Json& claim);
  void write(const kube::Json& claim, kube::Json patch);
  void hear(const Result& result);
  void finish(const absl::Status& status);
  void leave_line();

  ClaimDesk& desk_;
  ClaimRef claim_;
  Decide decide_;
  OnDone on_done_;

  kube::Handle pending_;
  bool in_line_ = true;
  std::string writing_over_;  // The version that the request in flight would replace. Empty for a read.
  std::string in_doubt_;      // The version that a write with no reply may yet replace.
  int setbacks_ = 0;
  int outages_ = 0;
  absl::Status gave_up_;
};

}  // namespace muster::binder
