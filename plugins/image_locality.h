// Prefers nodes that already hold the pod's images. An image counts by its size, times the share of nodes
// that have it, so that a rare image does not draw every pod to the same few nodes.
#pragma once

#include <algorithm>
#include <cmath>

#include "framework/plugin.h"

namespace muster {

class ImageLocality final : public ClusterScore {
 public:
  // An image that every node has, like one that none has, tells no two apart.
  bool applies(const Cluster& cluster, const Pod& pod) const override {
    return std::ranges::any_of(pod.images, [&](const Name& image) {
      const int holders = cluster.nodes().nodes_with_image(image);
      return holders > 0 && holders < cluster.nodes().count();
    });
  }

  std::vector<int64_t> score_all(const Cluster& cluster, const Pod& pod,
                                 std::span<const Node* const> nodes) const override {
    std::vector<double> bytes(nodes.size());
    for (const Name& name : pod.images) {
      const double share =
          static_cast<double>(cluster.nodes().nodes_with_image(name)) / cluster.nodes().count();
      if (share == 0) continue;
      const std::span<const int64_t> sizes = cluster.nodes().image_bytes(name);
      for (size_t i = 0; i < nodes.size(); ++i)
        bytes[i] += std::trunc(static_cast<double>(sizes[nodes[i]->id]) * share);
    }
    const int64_t most = kMostBytesPerContainer * std::max<int64_t>(std::ssize(pod.images), 1);
    std::vector<int64_t> scores(nodes.size());
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (bytes[i] <= kLeastBytes) continue;
      const auto counted = static_cast<int64_t>(std::min(bytes[i], static_cast<double>(most)));
      scores[i] = kMaxScore * (counted - kLeastBytes) / (most - kLeastBytes);
    }
    return scores;
  }

 private:
  static constexpr int64_t kLeastBytes = int64_t{23} << 20;
  static constexpr int64_t kMostBytesPerContainer = int64_t{1000} << 20;
};

}  // namespace muster
