// DynamicResources
#pragma once

#include "framework/plugin.h"

namespace muster {

struct DynamicResources final : Plugin {};

}  // namespace muster
