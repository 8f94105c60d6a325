// The scheduler as a process: configuration, endpoints, the election, and a clean end.
#pragma once

#include <absl/status/status.h>

#include "scheduler/options.h"

namespace muster {

// Returns OK after SIGTERM or SIGINT, and an error if it cannot start or loses the Lease.
absl::Status run_daemon(Options options);

}  // namespace muster
