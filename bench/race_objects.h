// Nodes and pods about as large as real ones, since most of a scheduler's work is reading them.
#pragma once

#include "bench/race.h"
#include "test/launcher/objects.h"

namespace muster::launcher {

inline constexpr int kJobSize = 8;
inline constexpr int kGpusOfNode = 8;

Json race_node(int index);
// One worker of a job of `members`, which for the workload `gang` start together.
Json race_pod(const Course& course, const std::string& name, const std::string& job, int members, int gpus);

}  // namespace muster::launcher
