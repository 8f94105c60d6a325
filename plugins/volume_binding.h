// VolumeBinding
#pragma once

#include "framework/plugin.h"

namespace muster {

struct VolumeBinding final : Plugin {};

}  // namespace muster
