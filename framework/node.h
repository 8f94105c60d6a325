// A node: what the API server says of it, and what the Cluster has put on it.
#pragma once

#include <cstdint>
#include <vector>

#include "framework/gpu_cards.h"
#include "framework/gpu_share.h"
#include "framework/labels.h"
#include "framework/pools.h"
#include "framework/resources.h"
#include "framework/taint.h"

namespace muster {

struct Pod;

// A node's place in dense tables. It is reused once the node and its pods are gone.
using NodeId = uint32_t;

struct NodeImage {
  Name name;
  int64_t bytes = 0;

  bool operator==(const NodeImage&) const = default;
};

struct NodeInfo {
  Name name;
  Labels labels;
  std::vector<Taint> taints;
  bool unschedulable = false;
  Resources allocatable;
  std::vector<NodeImage> images;  // One for each name of each image, sorted by name.

  bool operator==(const NodeInfo&) const = default;
};

struct Node : NodeInfo {
  NodeId id = 0;
  // False for a node known only because pods name it: watches of pods and nodes keep no common order.
  bool exists = false;
  Name shard;
  std::vector<Pod*> pods;  // In no order.
  Usage requested;
  Usage scoring_requested;
  Pools pools;
  Usage leaving;      // The part of `requested` that departing pods hold.
  int nominated = 0;  // How many of its pods are.
  std::vector<SharedGpu>
      shared_gpus;         // Each counts as one GPU in `requested`, and in `leaving` for each sharer.
  int64_t gpu_memory = 0;  // Of one device, in bytes. 0 if unknown.
  std::vector<SharedCard> shared_cards;

  // Below 0 if the node has shrunk, or another scheduler has overfilled it.
  Int128 free(const Name& resource) const { return allocatable[resource] - requested[resource]; }
};

}  // namespace muster
