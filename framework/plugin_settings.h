// How the configuration tunes a plugin, and what a plugin lets it tune.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace muster {

// As written in a config file. What is unset comes from the level above: a shard's settings lie over
// the scheduler's, and those over the plugin's defaults.
struct PluginSettings {
  std::optional<bool> enabled;
  std::optional<int> weight;
  std::optional<std::string> strategy;  // Spelled as in PluginTraits::strategies.

  void overlay(const PluginSettings& above) {
    if (above.enabled) enabled = above.enabled;
    if (above.weight) weight = above.weight;
    if (above.strategy) strategy = above.strategy;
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
