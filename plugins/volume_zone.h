// VolumeZone
#pragma once

#include "framework/plugin.h"

namespace muster {

struct VolumeZone final : Plugin {};

}  // namespace muster
