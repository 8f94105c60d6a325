// Every plugin in the binary, and how a configuration turns them into profiles.
#pragma once

#include <span>

#include "config/config.h"
#include "framework/plugin_settings.h"
#include "framework/profile.h"

namespace muster {

std::span<const PluginTraits> plugin_traits();

// `config` must have been validated against plugin_traits().
Profiles make_profiles(const Config& config);

}  // namespace muster
