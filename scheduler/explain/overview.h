// The cluster at a glance, as plain values. They are copied on the engine's thread and shown on any other.
#pragma once

#include <string>
#include <vector>

#include <absl/time/time.h>

#include "framework/cluster.h"

namespace muster {

// A queue together with all queues below it, over the whole cluster. cpu is in millicores.
struct QueueRow {
  Name name;
  Name parent;    // Empty at the top, where a queue with a missing parent stands too.
  int depth = 1;  // 1 at the top.
  bool declared = false;
  bool paused = false;
  std::string fault;
  double weight = 1;
  Amounts<double> quota;  // An amount of 0 is listed, and differs from a resource that is not named.
  Amounts<double> limit;
  Amounts<double> share;
  Amounts<double> used;     // What counts against the quota and share.
  Amounts<double> waiting;  // What the waiting pods ask for, whether or not they could ever start.
  int running_pods = 0;
  int waiting_pods = 0;
  int waiting_gangs = 0;  // A lone pod is a gang of one.
};

// Depth first, and siblings by name.
std::vector<QueueRow> queue_rows(const Cluster& cluster);

struct NodeRow {
  struct Use {
    Name queue;  // Empty for the pods that count toward none.
    double gpus = 0;
  };

  Name name;
  Name shard;
  bool cordoned = false;
  int pods = 0;
  double gpus = 0;
  std::vector<Use> uses;  // By queue. Room that is only held for a waiting pod is left out.
};

struct WaitingGang {
  Name ns;
  std::string name;  // A lone pod's own.
  Name queue;
  absl::Duration age;  // Of its oldest waiting member.
  int waiting_pods = 0;
  int members = 0;
  double gpus = 0;  // What the waiting members ask for.
  Wait wait;        // The message is empty until the gang has had a turn.
};

struct Overview {
  static constexpr size_t kMostGangs = 300;

  absl::Time taken;
  std::vector<QueueRow> queues;
  std::vector<NodeRow> nodes;        // By name.
  std::vector<WaitingGang> waiting;  // The oldest, in that order.
  size_t waiting_gangs = 0;          // How many there are in all.
};

Overview overview_of(const Cluster& cluster, absl::Time now);

// Of all vendors together.
inline double total_gpus(const Amounts<double>& amounts) {
  double total = 0;
  for (const Name& gpu : kGpuResources) total += amounts[gpu];
  return total;
}

// What is worth showing of the queues: the GPUs that any has to do with, or else cpu and memory, and then
// whatever a quota or limit names.
std::vector<Name> resources_to_show(std::span<const QueueRow> rows);

// An amount rounded for reading: `2.5` cores or devices, or `1.5Ti`.
std::string rounded_amount(const Name& resource, double amount);

}  // namespace muster
