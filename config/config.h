// The config file: its SchedulerConfig, Queue and SchedulingShard documents, read and validated.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "framework/plugin_settings.h"
#include "framework/policy.h"

namespace muster {

struct ShardConfig {
  ShardSpec spec;
  PluginSettingsByName plugins;

  bool operator==(const ShardConfig&) const = default;
};

struct Config {
  PluginSettingsByName plugins;
  std::vector<QueueSpec> queues;  // In the file's order.
  // In the file's order. An entry named kDefaultShard only carries plugin settings: its selector is
  // empty, yet it stands for the nodes that no other shard matches.
  std::vector<ShardConfig> shards;

  bool operator==(const Config&) const = default;
};

inline Policy policy_of(const Config& config, std::vector<Name> scheduler_names) {
  Policy policy{.scheduler_names = std::move(scheduler_names), .queues = config.queues};
  for (const ShardConfig& shard : config.shards) policy.shards.push_back(shard.spec);
  return policy;
}

// What a file is validated against.
struct ConfigContext {
  std::span<const PluginTraits> plugins;     // Must outlive the context.
  std::vector<std::string> scheduler_names;  // Choose among several SchedulerConfig documents.
};

// Refuses a bad file whole, with a message of the form `FILE:LINE: field.path: what is wrong`.
absl::StatusOr<Config> parse_config(std::string_view text, std::string_view file_name,
                                    const ConfigContext& context);

// Follows a config file by path and content, so renames and a ConfigMap's symlink swaps are seen.
class ConfigFile {
 public:
  ConfigFile(std::filesystem::path path, ConfigContext context);

  // Null if nothing changed, so a bad or unreadable file is reported once. The first call always
  // answers. Later, a change counts only when two successive calls have seen it, which passes over a
  // file caught in the middle of being rewritten.
  std::optional<absl::StatusOr<Config>> poll();

 private:
  using Content = absl::StatusOr<std::string>;

  std::filesystem::path path_;
  ConfigContext context_;
  std::optional<Content> last_seen_;
  std::optional<Content> last_reported_;
};

}  // namespace muster
