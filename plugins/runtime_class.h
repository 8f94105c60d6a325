// A pod with a RuntimeClass runs only on the nodes that the class selects today. Admission copied the
// class's selector into the pod when it was created, and the kubelet checks that copy, so the live class
// adds to the pod's constraints and replaces none. A pod whose class is gone could not start, and waits.
#pragma once

#include <absl/strings/str_cat.h>

#include "framework/plugin.h"

namespace muster {

struct RuntimeClass final : Filter, Admit {
  bool reads_only_state(const Shape& shape) const override { return shape.runtime_class_selector.empty(); }

  Verdict check(const Shape& shape, const Node& node) const override {
    if (node.labels.includes(shape.runtime_class_selector)) return Verdict::fits();
    return Verdict::never("node(s) didn't match RuntimeClass");
  }

  std::vector<std::string> describe(const Verdict& verdict, const Shape& shape) const override {
    return {absl::StrCat(verdict.reason, " \"", shape.runtime_class, "\"")};
  }

  // A change to a class counts as a change to its pods, so there is no Topic to read.
  std::optional<Wait> admit(const Cluster& cluster, std::span<Pod* const> pods,
                            Topics& /*read*/) const override {
    for (const Pod* pod : pods) {
      const Name& name = pod->shape->runtime_class;
      if (!name.empty() && cluster.lacks_runtime_class(name)) {
        return Wait{Wait::Reason::kInvalidRequest,
                    absl::StrCat("RuntimeClass \"", name, "\" does not exist.")};
      }
    }
    return std::nullopt;
  }
};

}  // namespace muster
