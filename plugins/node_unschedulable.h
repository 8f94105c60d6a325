// A cordoned node admits only pods that tolerate the taint that stands for a cordon.
#pragma once

#include "framework/plugin.h"

namespace muster {

struct NodeUnschedulable final : Filter {
  bool reads_only_state(const Shape& /*shape*/) const override { return true; }

  Verdict check(const Shape& shape, const Node& node) const override {
    static const Taint kCordon{.key = Name("node.kubernetes.io/unschedulable")};
    if (!node.unschedulable || tolerates(shape.tolerations, kCordon)) return Verdict::fits();
    return Verdict::never("node(s) were unschedulable");
  }
};

}  // namespace muster
