// The CustomResourceDefinitions of muster's three kinds.
#pragma once

#include <span>
#include <string>

#include "framework/plugin_settings.h"

namespace muster {

// Three YAML documents.
std::string crd_documents(std::span<const PluginTraits> plugins);

}  // namespace muster
