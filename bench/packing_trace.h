// A trace as the packing benchmark holds it, and what `muster simulate` makes of one.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "test/launcher/process.h"

namespace muster::packing {

inline constexpr int64_t kThousandths = 1000;

struct TraceNode {
  int64_t cpu = 0;
  int64_t memory = 0;
  int64_t gpus = 0;
  std::string model;
};

struct TracePod {
  int64_t cpu = 0;
  int64_t memory = 0;
  int64_t gpus = 0;
  int64_t thousandths = 0;  // Of each GPU.
  std::string models;

  int64_t demand() const { return gpus * thousandths; }
};

// A gang of pods that are alike. Times are in seconds, and only a replay has them.
struct Job {
  TracePod pod;
  int members = 1;
  int64_t arrives = 0;
  int64_t lasts = 0;

  int64_t demand() const { return members * pod.demand(); }
};

struct Trace {
  std::vector<TraceNode> nodes;
  std::vector<Job> jobs;

  int64_t capacity() const;  // In thousandths of a GPU.
};

// Both throw std::runtime_error.
std::vector<TraceNode> read_nodes(const std::string& path);
std::vector<TracePod> read_pods(const std::string& path);

struct Seating {
  size_t job = 0;
  size_t node = 0;
  std::vector<int> devices;  // Of a share.
};

class Simulator {
 public:
  enum class Mode { kFill, kReplay };

  explicit Simulator(std::string program) : program_(std::move(program)) {}

  // The placements in the order of their decisions. An empty `strategy` runs with no config at all.
  std::vector<Seating> run(const Trace& trace, Mode mode, const std::string& strategy) const;

 private:
  std::string program_;
  launcher::ScratchFolder folder_;
};

// When each job of a replay started, or -1. The output has no times, but a job starts as soon as it has
// arrived, those before it in the output have started, and enough pods have left the nodes that it got.
std::vector<int64_t> start_times(const Trace& trace, const std::vector<Seating>& seatings);

}  // namespace muster::packing
