#include "plugins/registry.h"

#include <concepts>
#include <ranges>

#include <plugins/all.h>  // Generated: every header in this folder.

namespace muster {
namespace {

struct Entry {
  PluginTraits traits;
  int weight;
  std::unique_ptr<const Plugin> (*make)(const PluginSettings&);
};

template <typename T, typename... Roles>
constexpr bool kIsAny = (std::derived_from<T, Roles> || ...);

template <typename T>
Entry plugin(std::string_view name, int weight = 0) {
  PluginTraits traits{.name = name,
                      .scores = kIsAny<T, Score, ClusterScore>,
                      .guards = kIsAny<T, Filter, ClusterFilter, Admit>,
                      .per_shard = kIsAny<T, Filter, ClusterFilter, Score, ClusterScore, Reserve>};
  if constexpr (requires { T::kStrategies; }) traits.strategies.assign_range(T::kStrategies);
  return {traits, weight, [](const PluginSettings& settings) -> std::unique_ptr<const Plugin> {
            if constexpr (std::constructible_from<T, PluginSettings>) {
              return std::make_unique<T>(settings);
            } else {
              return std::make_unique<T>();
            }
          }};
}

// Each role runs in this order, and a node is counted under the first filter that it fails. At these
// weights a pod's own preferences, and soft taints, outrank packing.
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
      plugin<QueueLimit>("QueueLimit"),
      plugin<GpuPacking>("GpuPacking", 5),
  };
  return kEntries;
}

// Later layers lie over earlier ones.
Profile make_profile(std::initializer_list<const PluginSettingsByName*> layers) {
  Profile profile;
  for (const Entry& entry : entries()) {
    PluginSettings settings;
    for (const PluginSettingsByName* layer : layers) {
      if (const auto found = layer->find(entry.traits.name); found != layer->end())
        settings.overlay(found->second);
    }
    const bool enabled = settings.enabled.value_or(true);
    if (enabled || entry.traits.guards)
      profile.add(entry.make(settings), enabled ? settings.weight.value_or(entry.weight) : 0);
  }
  return profile;
}

}  // namespace

std::span<const PluginTraits> plugin_traits() {
  static const auto kTraits =
      entries() | std::views::transform(&Entry::traits) | std::ranges::to<std::vector>();
  return kTraits;
}

Profiles make_profiles(const Config& config) {
  Profiles profiles{.base = make_profile({&config.plugins})};
  for (const ShardConfig& shard : config.shards) {
    if (!shard.plugins.empty())
      profiles.by_shard[shard.spec.name] = make_profile({&config.plugins, &shard.plugins});
  }
  return profiles;
}

}  // namespace muster
