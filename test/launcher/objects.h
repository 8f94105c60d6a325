// Short ways to write nodes, pods and gangs, and to read back what became of the pods.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "test/launcher/client.h"

namespace muster::launcher {

inline constexpr const char* kGpu = "nvidia.com/gpu";

struct NodeSketch {
  std::string name;
  int gpus = 0;
  std::string cpu = "32";
  std::string memory = "128Gi";
  std::map<std::string, std::string> labels;
  std::string extra;  // JSON, merged into the whole object: R"({"spec": {"unschedulable": true}})".
};

// What is empty or 0 is left out.
struct PodSketch {
  std::string name;
  int gpus = 0;
  std::string cpu;
  std::string memory;
  std::string queue;
  std::string gang;
  int min_members = 0;
  std::string node;  // The pod is bound from the start.
  std::map<std::string, std::string> labels;
  std::map<std::string, std::string> annotations;
  std::string extra;
};

Json node(const NodeSketch& sketch);
Json pod(const PodSketch& sketch);

// These are named NAME-0, NAME-1 and so on.
std::vector<Json> nodes(int count, const NodeSketch& sketch);
std::vector<Json> pods(int count, const PodSketch& sketch);
// Unless the sketch says otherwise, the gang is called NAME and needs all of its members.
std::vector<Json> gang(int count, PodSketch sketch);

std::string node_path(std::string_view name);
std::string pod_path(std::string_view name);  // In the default namespace.

struct PodState {
  std::string name;
  std::string gang;
  std::string node;  // Empty while it waits.
  std::string phase;
  std::string reason;  // This and `message` are those of PodScheduled=False.
  std::string message;
};

struct PodStates {
  std::vector<PodState> all;

  int bound() const;
  int waiting() const;
  std::set<std::string> nodes() const;
  // A line for each pod.
  std::string describe() const;
};

// The pods whose names start with `prefix`, less those being deleted.
PodStates find_pods(Client& api, std::string_view prefix = "");

}  // namespace muster::launcher
