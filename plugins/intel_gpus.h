// Each container that asks for Intel GPUs needs that many cards, each with room for its part of the request,
// and the pod is told which it got in the annotations that Intel's device plugin reads.
#pragma once

#include "framework/plugin.h"

namespace muster {

struct IntelGpus final : Filter, Admit, Reserve {
  bool reads_only_state(const Shape& shape) const override { return !shape.cards; }
  Verdict check(const Shape& shape, const Node& node) const override;
  std::optional<Wait> admit(const Cluster& cluster, std::span<Pod* const> pods, Topics& read) const override;
  void reserve(const Cluster& cluster, const Pod& pod, const Node& node,
               Reservation& reservation) const override;
};

// Takes its place while it is off. Whole cards are then a resource like any other, and a pod that asks for a
// share waits, unless an extender sees to it.
struct WholeIntelGpus final : Admit {
  std::optional<Wait> admit(const Cluster& cluster, std::span<Pod* const> pods, Topics& read) const override;
};

}  // namespace muster
