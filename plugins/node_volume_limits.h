// NodeVolumeLimits
#pragma once

#include "framework/plugin.h"

namespace muster {

struct NodeVolumeLimits final : Plugin {};

}  // namespace muster
