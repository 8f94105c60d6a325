// A ReadWriteOncePod claim serves one pod in the whole cluster, and pods on one node share an inline disk
// only if all of them merely read it.
#pragma once

#include <algorithm>

#include "plugins/volume_claims.h"

namespace muster {

struct VolumeRestrictions final : ClusterFilter {
  NodeTest prepare(const Cluster& cluster, const Pod& pod, Topics& read) const override {
    if (pod.volumes.empty()) return nullptr;
    const Storage& storage = cluster.storage();
    const bool claim_taken =
        std::ranges::any_of(volume_claims_of(storage, pod, read), [&](const VolumeClaimInfo* claim) {
          return (claim->asks.access & VolumeTraits::kReadWriteOncePod) != 0 &&
                 storage.users(claim->name) > 0;
        });
    if (!pod.volumes.disks.empty()) {
      read.add(storage.node_use_changed());
    } else if (!claim_taken) {
      return nullptr;
    }
    return [&storage, &pod, claim_taken](const Node& node) {
      const Storage::NodeUse* use = storage.use_of(node.name);
      const auto clashes = [&](const InlineDisk& disk) {
        return use->disks.contains({disk.id, false}) ||
               (!disk.read_only && use->disks.contains({disk.id, true}));
      };
      if (use != nullptr && std::ranges::any_of(pod.volumes.disks, clashes)) {
        return Verdict::not_now("node(s) had no available disk");
      }
      if (!claim_taken) return Verdict::fits();
      return Verdict::not_now(
          "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use "
          "by "
          "another pod");
    };
  }
};

}  // namespace muster
