// The made-up cluster and pods of the engine's benchmarks.
#pragma once

#include <ctime>
#include <functional>
#include <memory>
#include <vector>

#include "scheduler/cycle/engine.h"
#include "test/engine/builders.h"

namespace muster::testing {

inline constexpr int kNodes = 5000;
inline constexpr int kGangSize = 8;
inline constexpr int kShapes = 50;
inline constexpr int kQueues = 10;

inline double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

// Has the default plugins, and nodes of five sizes. Node i already runs i % 5 pods. The ten queues' weights
// run from 1 to `weights`. With 0 they are not declared, and so have no claim on each other.
std::unique_ptr<Engine> loaded_engine(int nodes, int weights = 3);

// One of kShapes. A fifth of those take a GPU, a quarter select a pool, and half tolerate the nodes' taint.
// It has the names, labels, image and owner that a Job's pod has, since those take memory.
PodBuilder member_of_gang(int gang);
std::vector<PodInfo> copies_of(const PodBuilder& member, int count);

// Runs cycles until none is due, and shows each placement as bound and each victim as gone. Returns how many
// placements there were.
int settle(Engine& engine, absl::Time now = absl::UnixEpoch());

using Variation = std::function<void(PodBuilder&, int gang)>;

struct Run {
  double seconds = 0;
  int placed = 0;
};

// Times all that the engine's thread does for a pod: taking it in, placing it, and seeing it bound.
Run fill(Engine& engine, int pods, int gang_size, const Variation& vary = {});

}  // namespace muster::testing
