// The config file: muster's own documents and a KubeSchedulerConfiguration, read and validated.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "config/extenders.h"
#include "config/telemetry.h"
#include "framework/plugin_settings.h"
#include "framework/policy.h"

namespace muster {

struct ShardConfig {
  ShardSpec spec;
  PluginSettingsByName plugins;

  bool operator==(const ShardConfig&) const = default;
};

// One profile of a KubeSchedulerConfiguration.
struct ProfileConfig {
  Name scheduler;
  PluginSettingsByName plugins;  // A plugin that is not named here or in a layer above does not score.
  bool preempts = true;

  bool operator==(const ProfileConfig&) const = default;
};

// What both flags and a KubeSchedulerConfiguration can say. It is read once, at start.
struct ProcessConfig {
  std::optional<std::string> kubeconfig;
  std::optional<bool> leader_elect;
  std::optional<std::string> lease_name;
  std::optional<std::string> lease_namespace;
  std::optional<absl::Duration> lease_duration;
  std::optional<absl::Duration> renew_deadline;
  std::optional<absl::Duration> retry_period;

  bool operator==(const ProcessConfig&) const = default;
};

struct Config {
  PluginSettingsByName plugins;
  std::vector<QueueSpec> queues;  // In the file's order.
  // In the file's order. An entry named kDefaultShard only carries plugin settings: its selector is
  // empty, yet it stands for the nodes that no other shard matches.
  std::vector<ShardConfig> shards;
  std::optional<EvictionPolicy::Scope> evict;
  std::optional<absl::Duration> gang_grace_period;
  SharingPolicy sharing;
  GpuSharingPolicy gpu_sharing;
  bool names_gpu_namespace = false;
  bool consolidate = false;
  std::optional<TelemetryConfig> telemetry;
  bool intel_gpus = false;
  std::vector<ExtenderConfig> extenders;

  // Empty without a KubeSchedulerConfiguration. With one, these are the scheduler names to serve.
  std::vector<ProfileConfig> profiles;
  std::vector<ExtenderConfig> profile_extenders;
  ProcessConfig process;
  std::vector<std::string> notices;  // A line to log for each setting that has no effect, or is unwise.

  bool operator==(const Config&) const = default;
};

// Whether some profile spreads pods by their Services and controllers.
bool reads_workloads(const Config& config);

// The KubeSchedulerConfiguration's, and then the SchedulerConfig's.
std::vector<ExtenderConfig> extenders_of(const Config& config);

// `scheduler_names` are served unless the config has profiles.
Policy policy_of(const Config& config, std::vector<Name> scheduler_names);

// What a file is validated against.
struct ConfigContext {
  std::span<const PluginTraits> plugins;     // Must outlive the context.
  std::vector<std::string> scheduler_names;  // Choose among several SchedulerConfig documents.
  bool names_given = false;  // By a flag, so they rename an only profile, or choose among several.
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
