// A node admits a pod if each resource that the pod asks for is free there. As a score, MostAllocated
// prefers nodes whose cpu and memory would be fuller, and LeastAllocated emptier ones.
// RequestedToCapacityRatio reads each resource's score off a line that the configuration draws.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include <absl/strings/str_cat.h>

#include "framework/plugin.h"
#include "framework/plugin_settings.h"
#include "plugins/resource_shares.h"

namespace muster {

class NodeResourcesFit final : public Filter, public Score {
 public:
  static constexpr std::array<std::string_view, 2> kStrategies = {"MostAllocated", "LeastAllocated"};

  explicit NodeResourcesFit(const PluginSettings& settings = {})
      : strategy_(settings.strategy == "LeastAllocated"             ? Strategy::kLeast
                  : settings.strategy == "RequestedToCapacityRatio" ? Strategy::kRatio
                                                                    : Strategy::kMost),
        arguments_(settings.arguments.value_or(PluginArguments{})) {}

  bool reads_only_state(const Shape& /*shape*/) const override { return true; }

  // The verdict's detail has a bit for each request that is short.
  Verdict check(const Shape& shape, const Node& node) const override {
    uint32_t short_of = 0;
    bool too_large = false;
    size_t index = 0;
    for (const auto& [resource, amount] : shape.requests) {
      const int64_t allocatable = node.allocatable[resource];
      if ((amount > allocatable - node.requested[resource] || amount == kUncountable) && !ignores(resource)) {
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
    int weights = 0;
    for (const auto& [resource, weight] : arguments_.resources) {
      const int64_t allocatable = scored_allocatable(resource, shape, node);
      if (allocatable <= 0) continue;
      const Int128 wanted = resource == kCpu || resource == kMemory
                                ? node.scoring_requested[resource] + shape.scoring_requests[resource]
                                : node.requested[resource] + shape.requests[resource];
      const Int128 used = std::min<Int128>(wanted, allocatable);
      int points = static_cast<int>((strategy_ == Strategy::kLeast ? allocatable - used : used) * kMaxScore /
                                    allocatable);
      if (strategy_ == Strategy::kRatio) {
        points = score_on_line(points);
        if (points == 0) continue;  // As in kube-scheduler, it then does not weigh on the mean.
      }
      total += points * weight;
      weights += weight;
    }
    if (weights == 0) return 0;
    return strategy_ == Strategy::kRatio ? static_cast<int>(std::lround(static_cast<double>(total) / weights))
                                         : total / weights;
  }

 private:
  enum class Strategy { kMost, kLeast, kRatio };

  // Requests past the 32nd share the last bit.
  static uint32_t bit(size_t index) { return 1U << std::min<size_t>(index, 31); }

  // Only an extended resource can be ignored: one whose name has a domain that is not Kubernetes' own.
  bool ignores(const Name& resource) const {
    if (arguments_.ignored_resources.empty() && arguments_.ignored_resource_groups.empty()) return false;
    const std::string_view name = resource.text();
    if (!name.contains('/') || name.contains("kubernetes.io/")) return false;
    return std::ranges::contains(arguments_.ignored_resources, resource) ||
           std::ranges::contains(arguments_.ignored_resource_groups, name.substr(0, name.find('/')),
                                 &Name::text);
  }

  // Level before the first point and after the last.
  int score_on_line(int utilization) const {
    constexpr int kScale = kMaxScore / 10;
    const auto& shape = arguments_.ratio_shape;
    const auto right =
        std::ranges::lower_bound(shape, utilization, {}, &PluginArguments::RatioPoint::utilization);
    if (right == shape.end()) return kScale * shape.back().score;
    if (right == shape.begin()) return kScale * right->score;
    const auto left = std::prev(right);
    return kScale * left->score + kScale * (right->score - left->score) * (utilization - left->utilization) /
                                      (right->utilization - left->utilization);
  }

  Strategy strategy_;
  PluginArguments arguments_;
};

}  // namespace muster
