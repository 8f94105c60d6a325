// A pod's volumes, and what was chosen for them.
#pragma once

namespace muster {

struct PodVolumes {
  bool operator==(const PodVolumes&) const = default;
};

struct VolumeChoices {
  bool operator==(const VolumeChoices&) const = default;
};

}  // namespace muster
