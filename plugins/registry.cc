#include "plugins/registry.h"

#include <algorithm>
#include <concepts>
#include <ranges>

#include <plugins/all.h>  // Generated: every header in this folder.

namespace muster {
namespace {

struct Entry {
  PluginTraits traits;
  int weight;
  std::unique_ptr<const Plugin> (*make)(const PluginSettings&, const Profile& earlier);
};

template <typename T, typename... Roles>
constexpr bool kIsAny = (std::derived_from<T, Roles> || ...);

template <typename T>
Entry plugin(std::string_view name, int weight = 0) {
  PluginTraits traits{.name = name,
                      .scores = kIsAny<T, Score, ClusterScore>,
                      .guards = kIsAny<T, Filter, ClusterFilter, Admit>,
                      .per_shard = kIsAny<T, Filter, ClusterFilter, Score, ClusterScore, Reserve>};
  if constexpr (requires { T::kPerShard; }) traits.per_shard = T::kPerShard;
  if constexpr (requires { T::kStrategies; }) traits.strategies.assign_range(T::kStrategies);
  return {traits, weight,
          [](const PluginSettings& settings, const Profile& earlier) -> std::unique_ptr<const Plugin> {
            if constexpr (std::constructible_from<T, PluginSettings>) {
              return std::make_unique<T>(settings);
            } else if constexpr (std::constructible_from<T, const Profile&>) {
              return std::make_unique<T>(earlier);
            } else {
              return std::make_unique<T>();
            }
          }};
}

// Each role runs in this order, and a node is counted under the first filter that it fails. At these
// weights a pod's own preferences, and soft taints, outrank packing. A scorer with no weight here is off
// until a config names it.
const std::vector<Entry>& entries() {
  static const std::vector<Entry> kEntries = {
      plugin<PrioritySort>("PrioritySort"),
      plugin<FairShare>("FairShare"),
      plugin<NodeUnschedulable>("NodeUnschedulable"),
      plugin<TaintToleration>("TaintToleration", 30),
      plugin<RuntimeClass>("RuntimeClass"),
      plugin<NodeAffinity>("NodeAffinity", 20),
      plugin<NodePorts>("NodePorts"),
      plugin<NodeResourcesFit>("NodeResourcesFit", 1),
      plugin<VolumeRestrictions>("VolumeRestrictions"),
      plugin<NodeVolumeLimits>("NodeVolumeLimits"),
      plugin<VolumeBinding>("VolumeBinding"),
      plugin<VolumeZone>("VolumeZone"),
      plugin<PodTopologySpread>("PodTopologySpread", 20),
      plugin<InterPodAffinity>("InterPodAffinity", 20),
      plugin<DynamicResources>("DynamicResources"),
      plugin<NodeResourcesBalancedAllocation>("NodeResourcesBalancedAllocation"),
      plugin<ImageLocality>("ImageLocality", 1),
      plugin<QueueAccess>("QueueAccess"),
      plugin<QueueLimit>("QueueLimit"),
      plugin<PoolLimit>("PoolLimit"),
      plugin<GpuPacking>("GpuPacking", 5),
      plugin<GpuSharing>("GpuSharing"),
  };
  return kEntries;
}

// Whole points of NodeResourcesFit would drown the fractions by which expected waste tells nodes apart. So
// wherever GpuPacking outweighs it as far as by default, it steps back.
void choose_tie_breaker(Profile& profile) {
  constexpr int kOutweighed = 5;
  auto scorer_named = [&](std::string_view name) {
    return std::ranges::find(profile.scores, name, [&](const auto& s) { return profile.names.at(s.scorer); });
  };
  const auto fit = scorer_named("NodeResourcesFit");
  const auto packing = scorer_named("GpuPacking");
  if (fit != profile.scores.end() && packing != profile.scores.end() &&
      packing->weight >= kOutweighed * fit->weight)
    profile.tie_breaker = fit->scorer;
}

// These have fields of their own in the config, and cost nothing while those are absent.
void add_integrations(const Config& config, Profile& profile) {
  if (config.intel_gpus) {
    profile.add(std::make_unique<IntelGpus>(), 0, "IntelGpus");
  } else {
    profile.add(std::make_unique<WholeIntelGpus>(), 0, "IntelGpus");
  }
  if (config.telemetry)
    profile.add(std::make_unique<TelemetryRules>(), config.telemetry->weight, "Telemetry");
  if (!extenders_of(config).empty()) profile.add(std::make_unique<ExtenderAdvice>(), 1, "Extenders");
}

// No node offers these, or someone else counts them.
void ignore_resources(const Config& config, PluginSettings& settings) {
  std::vector<Name> ignored;
  if (config.telemetry && config.telemetry->tas_policies) ignored.emplace_back("telemetry/scheduling");
  for (const ExtenderConfig& extender : extenders_of(config))
    ignored.append_range(extender.ignored_resources);
  if (ignored.empty()) return;
  if (!settings.arguments) settings.arguments.emplace();
  settings.arguments->ignored_resources.append_range(ignored);
}

// Later layers lie over earlier ones. Over a profile of kube-scheduler's, only what is named scores.
Profile make_profile(const Config& config, std::initializer_list<const PluginSettingsByName*> layers,
                     bool only_named) {
  Profile profile;
  for (const Entry& entry : entries()) {
    PluginSettings settings;
    bool by_default = !entry.traits.scores || (entry.weight > 0 && !only_named);
    for (const PluginSettingsByName* layer : layers) {
      const auto found = layer->find(entry.traits.name);
      if (found == layer->end()) continue;
      settings.overlay(found->second);
      by_default = true;
    }
    if (entry.traits.name == "NodeResourcesFit") ignore_resources(config, settings);
    const bool enabled = settings.enabled.value_or(by_default);
    if (enabled || entry.traits.guards)
      profile.add(entry.make(settings, profile),
                  enabled ? settings.weight.value_or(std::max(entry.weight, 1)) : 0, entry.traits.name);
  }
  choose_tie_breaker(profile);
  add_integrations(config, profile);
  return profile;
}

}  // namespace

std::span<const PluginTraits> plugin_traits() {
  static const auto kTraits =
      entries() | std::views::transform(&Entry::traits) | std::ranges::to<std::vector>();
  return kTraits;
}

Profiles make_profiles(const Config& config) {
  Profiles profiles{.base = make_profile(config, {&config.plugins}, false)};
  for (const ShardConfig& shard : config.shards) {
    if (!shard.plugins.empty())
      profiles.by_shard[shard.spec.name] = make_profile(config, {&config.plugins, &shard.plugins}, false);
  }
  for (const ProfileConfig& profile : config.profiles) {
    std::map<Name, Profile>& by_shard = profiles.by_scheduler[profile.scheduler];
    by_shard[Name()] = make_profile(config, {&profile.plugins, &config.plugins}, true);
    for (const ShardConfig& shard : config.shards) {
      if (!shard.plugins.empty())
        by_shard[shard.spec.name] =
            make_profile(config, {&profile.plugins, &config.plugins, &shard.plugins}, true);
    }
  }
  return profiles;
}

}  // namespace muster
