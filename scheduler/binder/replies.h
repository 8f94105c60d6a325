// What the binder's writes share: a pod's address, the meaning of a reply, and the pause before a retry.
#pragma once

#include <optional>
#include <string>

#include "framework/pod.h"
#include "scheduler/kube/transport.h"

namespace muster::binder {

using Result = absl::StatusOr<kube::Response>;

enum class Reply {
  kAccepted,
  kAway,       // Not carried out, and no other request would be: no connection, 401 or 429.
  kUnknown,    // It may have been carried out, or may yet be.
  kForbidden,  // Not authorized, which a server that is starting says to anyone.
  kStale,      // The object is gone, or is not as the request assumed.
  kDenied,     // Not carried out, and asking again will not help.
};

Reply classify(const Result& result);

// How often kForbidden is asked again before it is believed. The pauses add up to about five seconds.
inline constexpr int kForbiddenRetries = 6;

// Doubles from 0.1 s with each earlier failure, up to `longest`. A longer Retry-After wins.
absl::Duration pause_after(const Result& result, int earlier_failures,
                           absl::Duration longest = absl::Seconds(2));

std::string pod_path(const PodRef& pod);
std::string full_name(const PodRef& pod);  // `namespace/name`

struct LivePod {
  bool gone = false;  // Deleted, or replaced by a namesake.
  bool terminating = false;
  std::string node;
  PodRevision revision;
};

// Reads the reply to a GET or PATCH of `pod`. Null if it says nothing of the pod.
std::optional<LivePod> read_pod(const PodRef& pod, const Result& result);

}  // namespace muster::binder
