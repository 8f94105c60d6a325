// Reads kube-scheduler's own config document, `kubescheduler.config.k8s.io/v1`.
#pragma once

#include <array>
#include <string_view>

#include "config/config.h"
#include "config/field.h"

namespace muster {

inline constexpr std::array<std::string_view, 1> kKubeSchedulerApiVersions = {
    "kubescheduler.config.k8s.io/v1"};

// Fills in the config's `profiles`, `profile_extenders` and `process`.
void read_kube_scheduler_configuration(const Field& document, const ConfigContext& context, Config& config);

// The settings that one entry of `pluginConfig` gives, or kube-scheduler's defaults if `args` is not set.
PluginSettings read_plugin_arguments(std::string_view plugin, const Field& args);

// Notes that `field` has no effect, if it is set to something other than kube-scheduler's default.
template <typename Value>
void note_ignored(const Field& field, const std::optional<Value>& value, const Value& usual,
                  std::string_view why) {
  if (value && *value != usual) field.note("ignored: " + std::string(why));
}

}  // namespace muster
