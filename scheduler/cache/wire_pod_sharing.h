// The device reference: the env entry through which a container learns which shared GPU is its own.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/kube/wire.h"

namespace muster::wire {

inline constexpr std::string_view kDeviceVariable = "NVIDIA_VISIBLE_DEVICES";
inline constexpr std::string_view kDeviceFieldPath = "metadata.annotations['muster.scheduler/gpu-ids']";

// A pod with any of these asks for a share, well or badly.
inline constexpr auto kSharingAnnotations =
    std::to_array<std::string_view>({"muster.scheduler/gpu-fraction", "muster.scheduler/gpu-memory",
                                     "gpu-fraction", "gpu-memory", "gpu-fraction-num-devices"});

inline bool asks_for_share(const kube::ObjectMeta& metadata) {
  return std::ranges::any_of(metadata.annotations, [](const auto& annotation) {
    return std::ranges::contains(kSharingAnnotations, std::string_view(annotation.first));
  });
}

// No value is read: it may be a secret.
struct DeviceVariable {
  struct FieldSelector {
    std::string path;

    void fields(auto& f) { f("fieldPath", 2, path); }
  };
  struct Source {
    FieldSelector field;

    void fields(auto& f) { f("fieldRef", 1, field); }
  };

  std::string name;
  Source source;

  bool is_reference() const { return name == kDeviceVariable && source.field.path == kDeviceFieldPath; }

  void fields(auto& f) {
    f("name", 1, name);
    if (name == kDeviceVariable) f("valueFrom", 3, source);
  }
};

// A second reading of the spec, which pods that share nothing are spared.
struct SharingSpec {
  struct Container {
    std::vector<DeviceVariable> env;

    // Of entries with one name, the last holds.
    bool has_reference() const {
      const auto last = std::ranges::find(env.rbegin(), env.rend(), kDeviceVariable, &DeviceVariable::name);
      return last != env.rend() && last->is_reference();
    }

    void fields(auto& f) { f("env", 7, env); }
  };

  std::vector<Container> containers;
  std::vector<Container> init_containers;

  bool has_reference() const {
    return std::ranges::any_of(containers, &Container::has_reference) ||
           std::ranges::any_of(init_containers, &Container::has_reference);
  }

  void fields(auto& f) {
    f("containers", 2, containers);
    f("initContainers", 20, init_containers);
  }
};

}  // namespace muster::wire
