// Reads the small files that settings and credentials come in.
#pragma once

#include <string>

#include <absl/status/statusor.h>

namespace muster::kube {

// Refuses a file of more than 8 MiB. An error names the path; a missing file is kNotFound.
absl::StatusOr<std::string> read_file(const std::string& path);

}  // namespace muster::kube
