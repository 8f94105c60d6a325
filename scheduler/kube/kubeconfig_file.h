// Reads and merges kubeconfig files.
#pragma once

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "scheduler/kube/kubeconfig.h"

namespace muster::kube {

// The settings of the chosen context. The first file to set current-context, or to name a context,
// cluster or user, supplies it whole. Only the entries in use are checked.
absl::StatusOr<ConnectionSettings> read_kubeconfig_files(const std::vector<std::string>& paths,
                                                         const ConnectionFlags& flags);

}  // namespace muster::kube
