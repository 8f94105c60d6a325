// The objects of the model cluster. The referee reads these, and muster only their JSON.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <absl/time/time.h>

namespace muster::faults {

inline constexpr int kWhole = 1000;  // Thousandths of a GPU in one device.

// Pods that are all alike.
struct Job {
  std::string name;
  std::string queue;  // Empty for another scheduler's.
  int size = 1;
  int minimum = 1;
  int cpus = 1;
  int gpu = 0;  // In thousandths. Less than a whole one is a share.
  int priority = 0;
  bool budgeted = false;
  bool reuses_names = false;  // As a StatefulSet does.

  bool shares() const { return gpu % kWhole != 0; }
};

struct ModelPod {
  std::string name;
  std::string uid;
  const Job* job = nullptr;
  uint64_t version = 0;
  absl::Time created;
  std::string node;
  std::string device;  // Of a sharer.
  absl::Time bound_at;
  std::string phase = "Pending";
  std::optional<absl::Time> grace_ends;
  std::string nominated;
  std::string reason;
  std::string message;

  bool live() const { return phase != "Failed"; }
  bool staying() const { return live() && !grace_ends; }
};

struct ModelNode {
  std::string name;
  int cpus = 0;
  int gpus = 0;
  uint64_t version = 0;
};

struct ModelBudget {
  int min_available = 0;
  std::set<std::string> healthy;    // The UIDs that its status counts.
  std::set<std::string> disrupted;  // Names.
  uint64_t version = 0;

  int allowed() const { return std::max(static_cast<int>(healthy.size()) - min_available, 0); }
};

// The cluster as it is, or as one process has seen it.
struct Objects {
  std::map<std::string, std::shared_ptr<const ModelPod>> pods;  // These two are by name.
  std::map<std::string, std::shared_ptr<const ModelNode>> nodes;
  std::shared_ptr<const ModelBudget> budget;

  // Null if it is gone, or has a namesake.
  const ModelPod* pod(const std::string& name, const std::string& uid) const {
    const auto found = pods.find(name);
    return found != pods.end() && found->second->uid == uid ? found->second.get() : nullptr;
  }
};

// What some pods take of one node.
struct Occupancy {
  int cpus = 0;
  int whole_gpus = 0;
  std::map<std::string, int> devices;

  void add(const Job& job, const std::string& device);
  bool fits(const ModelNode& node) const;
  // How many more of the job's pods would.
  int room_for(const Job& job, const ModelNode& node) const;
};

std::string json_of(const ModelPod& pod);
std::string json_of(const ModelNode& node);
std::string json_of(const ModelBudget& budget);

}  // namespace muster::faults
