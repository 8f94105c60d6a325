#include "config/specs.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "config/kubernetes_fields.h"
#include "config/messages.h"
#include "config/queues.h"
#include "config/schema.h"

namespace muster {
namespace {

enum class Scope { kScheduler, kShard };

PluginSettings read_plugin(const Field& field, const PluginTraits& plugin) {
  field.allow_only({"enabled", "weight", "strategy"});
  const Field enabled = field["enabled"];
  const Field weight = field["weight"];
  const Field strategy = field["strategy"];
  if (enabled.boolean() == false && plugin.guards && !plugin.scores) {
    enabled.fail(absl::StrCat(plugin.name, " cannot be disabled: it enforces a constraint, and without it ",
                              "pods would be bound where they must not run"));
  }
  if (weight.is_set() && !plugin.scores) {
    weight.fail(absl::StrCat(plugin.name, " does not score nodes, so it takes no weight"));
  }
  if (strategy.is_set() && plugin.strategies.empty()) {
    strategy.fail(absl::StrCat(plugin.name, " takes no strategy"));
  }
  return {.enabled = enabled.boolean(),
          .weight = weight.integer(0, kMaxPluginWeight),
          .strategy = std::optional<std::string>(strategy.one_of("strategy", plugin.strategies))};
}

std::string unknown_plugin(std::string_view name, std::span<const PluginTraits> plugins) {
  std::vector<std::string_view> names(plugins.size());
  std::ranges::transform(plugins, names.begin(), &PluginTraits::name);
  return absl::StrCat("unknown plugin; ", suggestion(name, names));
}

PluginSettingsByName read_plugins(const Field& field, std::span<const PluginTraits> plugins, Scope scope) {
  PluginSettingsByName settings;
  for (const Field& entry : field.entries()) {
    const auto plugin = std::ranges::find(plugins, entry.key(), &PluginTraits::name);
    if (plugin == plugins.end()) {
      entry.fail(unknown_plugin(entry.key(), plugins));
      break;
    }
    if (scope == Scope::kShard && (!plugin->per_shard || plugin->name == kGpuSharing)) {
      entry.fail(absl::StrCat("a shard cannot override ", plugin->name,
                              ", which acts on all shards at once; set it in the SchedulerConfig"));
    }
    if (plugin->name != kGpuSharing) settings.emplace(plugin->name, read_plugin(entry, *plugin));
  }
  return settings;
}

// To name the plugin is to switch it on, even with no settings.
GpuSharingPolicy read_gpu_sharing(const Field& plugins, const Schema& schema) {
  using enum GpuSharingPolicy::Mode;
  GpuSharingPolicy policy;
  if (!std::ranges::contains(plugins.entries(), kGpuSharing, &Field::key)) return policy;
  const Field field = plugins[kGpuSharing];
  allow_only(field, schema[kGpuSharing]);
  const bool numbers_only = field["reservation"].one_of("value", kGpuReservationModes) == "none";
  if (field["namespace"].is_set()) policy.ns = read_label_safe_name(field["namespace"]);
  policy.image = field["image"].text().value_or("");
  policy.runtime_class = Name(field["runtimeClassName"].text().value_or(""));
  const bool on = field["enabled"].boolean().value_or(true);
  policy.admission = field["admission"].boolean().value_or(false) && on;
  policy.stand_ins = field["standInPods"].boolean().value_or(false) && on;
  policy.mode = !on ? kOff : numbers_only ? kNumbersOnly : kReservationPods;
  return policy;
}

std::optional<EvictionPolicy::Scope> read_eviction_scope(const Field& field) {
  using enum EvictionPolicy::Scope;
  const std::optional<std::string_view> scope = field.one_of("value", kEvictionScopes);
  if (!scope) return std::nullopt;
  return scope == "own" ? kOwn : scope == "all" ? kAll : kNone;
}

}  // namespace

ShardConfig read_shard(const Field& name, const Field& spec, std::span<const PluginTraits> plugins) {
  allow_only(spec, shard_schema(plugins));
  const Field selector = spec["nodeSelector"];
  ShardConfig shard{.spec = {.name = read_label_safe_name(name), .nodes = read_selector(selector)},
                    .plugins = read_plugins(spec["plugins"], plugins, Scope::kShard)};
  if (shard.spec.name == kDefaultShard && selector.is_set()) {
    selector.fail(
        "the shard \"default\" holds the nodes that no other shard matches, so it takes no selector");
  }
  return shard;
}

Config read_scheduler(const Field& spec, std::span<const PluginTraits> plugins) {
  const Schema schema = scheduler_schema(plugins);
  allow_only(spec, schema);
  return {.plugins = read_plugins(spec["plugins"], plugins, Scope::kScheduler),
          .evict = read_eviction_scope(spec["evict"]),
          .gang_grace_period = spec["gangGracePeriod"].duration(),
          .sharing = read_sharing(spec),
          .gpu_sharing = read_gpu_sharing(spec["plugins"], schema["plugins"]),
          .names_gpu_namespace = spec["plugins"][kGpuSharing]["namespace"].is_set(),
          .consolidate = spec["consolidate"].boolean().value_or(false),
          .telemetry = read_telemetry(spec["telemetry"]),
          .intel_gpus = spec["intelGpus"].boolean().value_or(false),
          .extenders = read_extenders(spec["extenders"])};
}

void take_scheduler_settings(Config& config, const Config& scheduler) {
  config.plugins = scheduler.plugins;
  config.evict = scheduler.evict;
  config.gang_grace_period = scheduler.gang_grace_period;
  config.sharing = scheduler.sharing;
  // The namespace belongs to the installation, which grants muster's rights there.
  const Name ns = (scheduler.names_gpu_namespace ? scheduler : config).gpu_sharing.ns;
  config.gpu_sharing = scheduler.gpu_sharing;
  config.gpu_sharing.ns = ns;
  config.consolidate = scheduler.consolidate;
  config.telemetry = scheduler.telemetry;
  config.intel_gpus = scheduler.intel_gpus;
  config.extenders = scheduler.extenders;
}

}  // namespace muster
