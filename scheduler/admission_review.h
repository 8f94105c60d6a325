// Decides on a pod that asks for a share of a GPU, from the API server's AdmissionReview alone.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

namespace muster {

struct AdmissionRules {
  std::vector<std::string> scheduler_names;
  bool adds_reference = false;

  bool operator==(const AdmissionRules&) const = default;
};

// The AdmissionReview to answer with, or an error if `body` is none. Any thread may call it.
absl::StatusOr<std::string> review_admission(std::string_view body, const AdmissionRules& rules);

}  // namespace muster
