// One scheduler on a fresh control plane: a backlog that is there when it starts, then single pods, and then
// pods that fit nowhere.
#pragma once

#include <array>
#include <string_view>

namespace muster::launcher {

// The ceiling watches pods as a scheduler must, and binds each to the next node without a thought.
enum Subject { kCeiling, kKube, kMuster, kSubjects };
inline constexpr std::array<std::string_view, kSubjects> kSubjectNames = {"ceiling", "kube-scheduler",
                                                                          "muster"};

struct Course {
  std::string_view workload;  // `plain`, `gang` or `spread`.
  int nodes = 0;
  int pods = 0;
};

// The ceiling has no process of its own, and so 0 for the last three.
enum Figure { kPodsPerSecond, kFirstBindSeconds, kLatencyMs, kCpuMsPerPod, kPeakMiB, kIdlePercent, kFigures };
using Figures = std::array<double, kFigures>;

// Throws if a pod is left unbound, or a scheduler overfills a node's GPUs.
Figures race(Subject subject, const Course& course);

}  // namespace muster::launcher
