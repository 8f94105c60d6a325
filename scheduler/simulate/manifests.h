// Reads manifests and kubectl dumps with the cache's own decoders.
#pragma once

#include <span>
#include <string>

#include "scheduler/simulate/input.h"

namespace muster::simulate {

// An object in a later file replaces its namesake in an earlier one.
absl::StatusOr<Input> read_manifests(std::span<const std::string> paths);

}  // namespace muster::simulate
