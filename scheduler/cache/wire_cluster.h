// The API's Node, Namespace and RuntimeClass, as far as muster reads them. See scheduler/kube/wire.h.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "scheduler/cache/wire_pod.h"
#include "scheduler/kube/wire.h"

namespace muster::wire {

struct Taint {
  std::string key;
  std::string value;
  std::string effect;

  void fields(auto& f) {
    f("key", 1, key);
    f("value", 2, value);
    f("effect", 3, effect);
  }
};

struct NodeSpec {
  bool unschedulable = false;
  std::vector<Taint> taints;

  void fields(auto& f) {
    f("unschedulable", 4, unschedulable);
    f("taints", 5, taints);
  }
};

struct ContainerImage {
  std::vector<std::string> names;
  int64_t size_bytes = 0;

  void fields(auto& f) {
    f("names", 1, names);
    f("sizeBytes", 2, size_bytes);
  }
};

struct NodeStatus {
  ResourceList allocatable;
  std::vector<ContainerImage> images;

  void fields(auto& f) {
    f("allocatable", 2, allocatable);
    f("images", 8, images);
  }
};

struct Node {
  kube::ObjectMeta metadata;
  NodeSpec spec;
  NodeStatus status;

  void fields(auto& f) {
    f("metadata", 1, metadata);
    f("spec", 2, spec);
    f("status", 3, status);
  }
};

struct Namespace {
  kube::ObjectMeta metadata;

  void fields(auto& f) { f("metadata", 1, metadata); }
};

struct RuntimeClass {
  struct Scheduling {
    kube::StringMap node_selector;

    void fields(auto& f) { f("nodeSelector", 1, node_selector); }
  };

  kube::ObjectMeta metadata;
  Scheduling scheduling;

  void fields(auto& f) {
    f("metadata", 1, metadata);
    f("scheduling", 4, scheduling);
  }
};

}  // namespace muster::wire
