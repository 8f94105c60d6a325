// How the configuration tunes a plugin, and what a plugin lets it tune.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/relations.h"
#include "framework/resources.h"

namespace muster {

// What kube-scheduler's `pluginConfig` says. Each plugin reads its own part.
struct PluginArguments {
  struct ScoredResource {
    Name name;
    int weight = 1;

    bool operator==(const ScoredResource&) const = default;
  };
  // A corner of the line that RequestedToCapacityRatio scores by.
  struct RatioPoint {
    int utilization = 0;  // In percent.
    int score = 0;        // From 0 to 10.

    bool operator==(const RatioPoint&) const = default;
  };

  // NodeResourcesFit, and the first for NodeResourcesBalancedAllocation too.
  std::vector<ScoredResource> resources = {{kCpu, 1}, {kMemory, 1}};
  std::vector<RatioPoint> ratio_shape;  // By rising utilization.
  std::vector<Name> ignored_resources;
  std::vector<Name> ignored_resource_groups;

  // NodeAffinity.
  std::optional<NodeSelector> added_affinity;
  std::vector<NodePreference> added_preferences;

  // InterPodAffinity.
  int hard_pod_affinity_weight = 1;
  bool ignore_preferred_terms_of_existing_pods = false;

  // PodTopologySpread. The constraints select no pods: the plugin fills in each pod's siblings.
  std::vector<SpreadConstraint> default_constraints;
  bool system_defaults = false;  // A node that lacks one constraint's label is still scored by the others.

  bool operator==(const PluginArguments&) const = default;
};

// As written in a config file. What is unset comes from the level above: a shard's settings lie over
// the scheduler's, and those over the plugin's defaults.
struct PluginSettings {
  std::optional<bool> enabled;
  std::optional<int> weight;
  std::optional<std::string> strategy;  // Spelled as in PluginTraits::strategies.
  std::optional<PluginArguments> arguments;

  void overlay(const PluginSettings& above) {
    if (above.enabled) enabled = above.enabled;
    if (above.weight) weight = above.weight;
    if (above.strategy) strategy = above.strategy;
    if (above.arguments) arguments = above.arguments;
  }

  bool operator==(const PluginSettings&) const = default;
};

using PluginSettingsByName = std::map<std::string, PluginSettings, std::less<>>;

// One row of the table that a configuration is validated against.
struct PluginTraits {
  std::string_view name;
  bool scores = false;  // Takes a weight.
  // Enforces a constraint, and so is always on. If it also scores, `enabled: false` drops the score.
  bool guards = false;
  bool per_shard = true;                     // False for what orders or admits gangs, whatever their nodes.
  std::vector<std::string_view> strategies;  // The first is the default.
};

}  // namespace muster
