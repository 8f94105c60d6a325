// The volumes in the API's Pod. See scheduler/kube/wire.h.
#pragma once

#include <array>

#include "scheduler/cache/wire_selectors.h"

namespace muster::wire {

// Only the kinds of source that limit where a pod can go: claims, and disks that attach to a node.
struct VolumeSource {
  struct Kind {
    std::string_view name;
    int number;
  };
  static constexpr auto kKinds = std::to_array<Kind>({{"persistentVolumeClaim", 10},
                                                      {"ephemeral", 29},
                                                      {"gcePersistentDisk", 3},
                                                      {"awsElasticBlockStore", 4},
                                                      {"iscsi", 8},
                                                      {"rbd", 11},
                                                      {"cinder", 13},
                                                      {"fc", 17},
                                                      {"vsphereVolume", 20},
                                                      {"azureDisk", 22},
                                                      {"photonPersistentDisk", 23},
                                                      {"portworxVolume", 24},
                                                      {"scaleIO", 25}});

  std::array<std::optional<Present>, kKinds.size()> present;

  // Empty for a source of any other kind.
  std::string_view kind() const {
    for (size_t i = 0; i < kKinds.size(); ++i) {
      if (present[i]) return kKinds[i].name;
    }
    return {};
  }

  void fields(auto& f) {
    for (size_t i = 0; i < kKinds.size(); ++i) f(kKinds[i].name, kKinds[i].number, present[i]);
  }
};

struct Volume {
  std::string name;
  VolumeSource source;

  void fields(auto& f) {
    f("name", 1, name);
    f.inlined(2, source);
  }
};

}  // namespace muster::wire
