// A node admits a pod if each resource that the pod asks for is free there. As a score, MostAllocated
// prefers nodes whose cpu and memory would be fuller, and LeastAllocated emptier ones.
#pragma once

#include <algorithm>
#include <array>

#include <absl/strings/str_cat.h>

#include "framework/plugin.h"
#include "framework/plugin_settings.h"

namespace muster {

class NodeResourcesFit final : public Filter, public Score {
 public:
  static constexpr std::array<std::string_view, 2> kStrategies = {"MostAllocated", "LeastAllocated"};

  explicit NodeResourcesFit(const PluginSettings& settings = {})
      : least_(settings.strategy == "LeastAllocated") {}

  // The verdict's detail has a bit for each request that is short.
  Verdict check(const Shape& shape, const Node& node) const override {
    uint32_t short_of = 0;
    bool too_large = false;
    size_t index = 0;
    for (const auto& [resource, amount] : shape.requests) {
      const int64_t allocatable = node.allocatable[resource];
      if (amount > allocatable - node.requested[resource] || amount == kUncountable) {
        short_of |= bit(index);
        too_large |= amount > allocatable || amount == kUncountable;
      }
      ++index;
    }
    if (short_of == 0) return Verdict::fits();
    return too_large ? Verdict::never("Insufficient ", short_of)
                     : Verdict::not_now("Insufficient ", short_of);
  }

  std::vector<std::string> describe(const Verdict& verdict, const Shape& shape) const override {
    std::vector<std::string> phrases;
    size_t index = 0;
    for (const auto& [resource, amount] : shape.requests) {
      if ((verdict.detail & bit(index++)) == 0) continue;
      phrases.push_back(resource == kPods ? "Too many pods" : absl::StrCat(verdict.reason, resource));
    }
    return phrases;
  }

  int score(const Shape& shape, const Node& node) const override {
    int total = 0;
    int counted = 0;
    for (const Name* resource : {&kCpu, &kMemory}) {
      const int64_t allocatable = node.allocatable[*resource];
      if (allocatable <= 0) continue;
      const Int128 used = std::min<Int128>(
          node.scoring_requested[*resource] + shape.scoring_requests[*resource], allocatable);
      total += static_cast<int>((least_ ? allocatable - used : used) * kMaxScore / allocatable);
      ++counted;
    }
    return counted == 0 ? 0 : total / counted;
  }

 private:
  // Requests past the 32nd share the last bit.
  static uint32_t bit(size_t index) { return 1U << std::min<size_t>(index, 31); }

  bool least_;
};

}  // namespace muster
