// VolumeRestrictions
#pragma once

#include "framework/plugin.h"

namespace muster {

struct VolumeRestrictions final : Plugin {};

}  // namespace muster
