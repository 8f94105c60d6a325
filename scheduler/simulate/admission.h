// What the API server and its controllers add to objects that were written by hand.
#pragma once

#include <map>
#include <span>
#include <string>

#include "framework/pod.h"
#include "scheduler/cache/wire_pod.h"
#include "scheduler/simulate/tree.h"

namespace muster::simulate {

// A pod that has been read, and still lacks what depends on other objects.
struct DraftPod {
  wire::Pod pod;
  bool admitted = false;  // It has a UID, so it comes from an API server.
  bool has_priority = false;
  std::string priority_class;
  int priority_class_line = 0;
};

absl::StatusOr<DraftPod> read_draft(std::string_view file_name, const YamlEntry& object);

class Admission {
 public:
  absl::Status add_priority_class(std::string_view file_name, const YamlEntry& object);
  absl::Status add_runtime_class(std::string_view file_name, const YamlEntry& object);

  // Once all classes have been added.
  absl::Status admit(std::string_view file_name, DraftPod& draft) const;

  struct PriorityClass {
    int32_t value = 0;
    bool global_default = false;
    std::string preemption_policy;

    void fields(auto& f) {
      f("value", 0, value);
      f("globalDefault", 0, global_default);
      f("preemptionPolicy", 0, preemption_policy);
    }
  };
  // The fields of a RuntimeClass's `overhead` and `scheduling`.
  struct RuntimeTerms {
    wire::ResourceList overhead;
    kube::StringMap node_selector;
    std::vector<wire::Toleration> tolerations;

    void fields(auto& f) {
      f("podFixed", 0, overhead);
      f("nodeSelector", 0, node_selector);
      f("tolerations", 0, tolerations);
    }
  };
  struct RuntimeClass : RuntimeTerms {
    void fields(auto& f) {
      f("overhead", 0, static_cast<RuntimeTerms&>(*this));
      f("scheduling", 0, static_cast<RuntimeTerms&>(*this));
    }
  };

 private:
  std::map<std::string, PriorityClass> priority_classes_ = {{"system-cluster-critical", {2'000'000'000}},
                                                            {"system-node-critical", {2'000'001'000}}};
  std::optional<PriorityClass> default_priority_;
  std::map<std::string, RuntimeClass> runtime_classes_;
};

// A PodDisruptionBudget with the status that its controller would write if every bound pod were healthy.
absl::StatusOr<YamlEntry> with_budget_status(std::string_view file_name, const YamlEntry& budget,
                                             std::span<const PodInfo> pods);

}  // namespace muster::simulate
