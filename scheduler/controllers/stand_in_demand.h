// The whole GPUs that would hold the sharers that wait for room, as pods that an autoscaler can read.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "framework/cluster.h"
#include "scheduler/kube/json.h"

namespace muster {

inline constexpr size_t kMaxStandIns = 100;

// Where no node is known that a sharer could use.
inline constexpr int64_t kAssumedGpuMemory = int64_t{16} << 30;
inline constexpr int64_t kAssumedCpuPerGpu = 4000;
inline constexpr int64_t kAssumedMemoryPerGpu = int64_t{16} << 30;

struct StandIn {
  kube::Json placement;  // The nodeSelector, affinity and tolerations of its spec.
  int64_t gpus = 0;
  int64_t cpu = 0;
  int64_t memory = 0;
};

// Of the sharers with these UIDs, those count that wait as Unschedulable. The same pods give the same list.
// Unless this process `serves_all_shards`, a pod counts only once its own engine has judged it.
std::vector<StandIn> stand_ins_for(const Cluster& cluster, std::span<const std::string> uids,
                                   bool serves_all_shards);

}  // namespace muster
