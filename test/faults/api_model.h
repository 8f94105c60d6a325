// An API server without a network: the objects, their history, and its answer to each request of muster's.
// Like the real one, it checks nothing about a Binding's node.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "scheduler/kube/json.h"
#include "scheduler/kube/transport.h"
#include "test/faults/objects.h"
#include "test/faults/stage.h"

namespace muster::faults {

// Brings a reader's Objects up to date with what it was sent.
using Sight = std::function<void(Objects&)>;

// A Binding, or an eviction by either means.
struct Write {
  bool binds = false;
  bool dry_run = false;
  std::string pod;
  std::string uid;
  std::string node;
  std::string device;

  static std::optional<Write> in(const kube::Request& request);
};

class ApiModel {
 public:
  struct Answer {
    int status = 0;
    std::string body;
    Sight sight;  // Only for a whole list.
  };
  struct Event {
    uint64_t version;
    absl::Duration at;
    std::string line;
    Sight sight;
  };

  ApiModel(Stage& stage, bool allows_eviction) : stage_(stage), allows_eviction_(allows_eviction) {}

  Answer answer(const kube::Request& request);
  // Of a resource such as `pods`, oldest first.
  const std::vector<Event>& history(const std::string& resource) { return histories_[resource]; }

  const Objects& objects() const { return objects_; }
  uint64_t version() const { return version_; }
  const std::string& lease_holder() const { return lease_["spec"]["holderIdentity"].as_string(); }

  void put(ModelPod pod);
  void put(ModelNode node);
  void put(ModelBudget budget);
  void erase(const ModelPod& pod);
  void erase(const ModelNode& node);
  // A bound pod gets its grace period.
  void delete_pod(const ModelPod& pod);

  std::function<void()> on_event;
  uint64_t compacted = 0;  // No watch can start before this version.
  absl::Duration last_pod_change;

 private:
  void record(const std::string& resource, const char* type, const std::string& json, Sight sight);
  Answer list(const std::string& resource, bool whole) const;
  Answer answer_for_pod(const kube::Request& request, const std::string& name);
  Answer bind(const ModelPod& pod, const Write& write);
  Answer evict(const ModelPod& pod, const Write& write, bool heeds_budget);
  Answer patch_status(const ModelPod& pod, const kube::Json& patch);
  Answer answer_for_lease(const kube::Request& request);

  Stage& stage_;
  const bool allows_eviction_;
  Objects objects_;
  uint64_t version_ = 1;
  std::map<std::string, std::vector<Event>> histories_;
  kube::Json lease_;
};

// The last segment of a path, without its query.
std::string resource_in(std::string_view path);

}  // namespace muster::faults
