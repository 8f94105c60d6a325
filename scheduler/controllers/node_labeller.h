// Keeps the labels that telemetry policies give to nodes as they should be.
#pragma once

#include <functional>
#include <optional>
#include <set>

#include "scheduler/controllers/metric_rules.h"
#include "scheduler/kube/json.h"
#include "scheduler/kube/reflector.h"

namespace muster {

// It owns the labels under the prefix of each policy that it has been told of, and `POLICY=violating`. A
// label of a policy's name that has another value is someone else's, and stays.
class NodeLabeller {
 public:
  NodeLabeller(kube::Transport& api, kube::Clock& clock, std::function<bool()> may_write);

  // Patches the nodes that differ, one at a time. After a failure the rest wait for the next call.
  void want(NodeLabels labels, const std::set<std::string>& policies);

 private:
  struct LabelledNode {
    kube::ObjectMeta metadata;

    void fields(auto& f) { f("metadata", 1, metadata); }
  };

  bool owns(const std::string& key, const std::string& value) const;
  kube::Json::Object changes_for(const Name& node, const kube::StringMap& labels) const;
  void patch_next();

  kube::Transport& api_;
  std::function<bool()> may_write_;
  NodeLabels wanted_;
  std::set<std::string, std::less<>> policies_;
  std::map<Name, kube::StringMap> nodes_;
  Name last_patched_;
  std::optional<kube::Handle> patching_;
  kube::TypedReflector<LabelledNode> watch_;
};

}  // namespace muster
