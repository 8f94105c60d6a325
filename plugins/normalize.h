// Scales raw scores to 0..kMaxScore, as kube-scheduler does.
#pragma once

#include <algorithm>
#include <vector>

#include "framework/plugin.h"

namespace muster {

// The largest becomes kMaxScore, and 0 stays 0.
inline void scale_to_largest(std::vector<int64_t>& scores) {
  const int64_t largest = std::ranges::max(scores);
  if (largest == 0) return;
  for (int64_t& score : scores) score = kMaxScore * score / largest;
}

}  // namespace muster
