// One reading of the Cluster for the metrics: queues, what waits in them, and who holds the GPUs. It is
// taken in short slices between cycles, and so keeps no pointer into the Cluster.
#pragma once

#include <array>
#include <map>
#include <tuple>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/time/time.h>

#include "framework/cluster.h"

namespace muster {

struct Backlog {
  int pods = 0;
  int gangs = 0;
  Amounts<double> asked;
  absl::Time since = absl::InfiniteFuture();  // When the oldest pod was created.

  void add(const Backlog& other);
};

// A queue together with all queues below it, over the whole cluster. cpu is in millicores.
struct QueueFigures {
  Name name;
  Name parent;
  bool declared = false;
  Amounts<double> used;
  Amounts<double> quota;
  Amounts<double> limit;
  Amounts<double> share;
  Backlog waiting;
};

struct GpuStock {
  // Why an idle GPU is of no use to a pod that wants a whole one. The first that applies counts.
  enum Stranding { kCordoned, kNotReady, kRemnant, kNoPodSlot, kNoCpu, kNoMemory, kStrandings };

  double total = 0;
  double allocated = 0;
  std::array<double, kStrandings> stranded{};

  void add(const GpuStock& other);
};

struct GpuUse {
  Name queue;
  Name ns;
  Name model;
  double within_quota = 0;
  double borrowed = 0;
};

struct Findings {
  std::vector<QueueFigures> queues;  // The declared first, and parents before their children.
  std::vector<Name> resources;       // cpu, memory, the cluster's GPUs, and what quotas and limits name.
  // These two cover only the shards that are served. A model is empty for nodes that name none.
  std::map<Name, GpuStock> stock;
  std::vector<GpuUse> uses;
  std::vector<GangId> waiting_gangs;
};

class Survey {
 public:
  // What an idle GPU needs beside it, so as not to be stranded.
  static constexpr int64_t kMillicoresPerGpu = 1000;
  static constexpr int64_t kBytesPerGpu = int64_t{1} << 30;

  // `gangs` are all that may have a waiting pod. `served_shards` is empty for all.
  Survey(std::vector<GangId> gangs, std::vector<Name> served_shards)
      : served_shards_(std::move(served_shards)), unread_gangs_(std::move(gangs)) {}

  // Reads about `budget` more nodes and pods. Returns whether that was all.
  bool advance(const Cluster& cluster, size_t budget);
  // Call it straight after the last advance().
  Findings conclude(const Cluster& cluster) const;
  // How many nodes and pods it has read.
  size_t effort() const { return effort_; }

 private:
  // Queue, namespace, model, resource, pools, and whether the shard is served.
  using Holder = std::tuple<Name, Name, Name, Name, Pools, bool>;

  void read_node(const Cluster& cluster, const Node& node);
  void read_gang(const Cluster& cluster, const Gang& gang);
  Usage newly_claimed(const Devices& devices, const Pod& pod);
  std::vector<QueueFigures> queue_figures(const Cluster& cluster) const;
  std::vector<GpuUse> gpu_uses(const Cluster& cluster) const;

  std::vector<Name> served_shards_;
  size_t effort_ = 0;

  std::vector<GangId> unread_gangs_;
  std::vector<GangId> waiting_gangs_;
  absl::flat_hash_map<Name, Backlog> backlogs_;  // Each without its children.

  std::vector<Pool> pools_;  // What the PoolIds in `held_` stand for.
  NodeId next_node_ = 0;
  std::map<Name, GpuStock> stock_;
  absl::flat_hash_map<Holder, Exact> held_;
  absl::flat_hash_set<std::pair<Name, Name>> counted_claims_;
};

}  // namespace muster
