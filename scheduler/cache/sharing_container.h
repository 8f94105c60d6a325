// Which of a pod's containers gets its share of a GPU.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>

#include "scheduler/cache/keys.h"
#include "scheduler/cache/wire_pod.h"

namespace muster::cache {

struct ContainerPlace {
  bool init = false;
  size_t index = 0;
};

// The one that KAI's annotation names, or else the first. A name that fits none goes to the Keys' problem.
inline std::optional<ContainerPlace> sharing_container(const wire::PodSpec& spec, const Keys& keys) {
  const KeyValue named = keys.annotation("gpu-fraction-container-name");
  if (named.text().empty()) return spec.containers.empty() ? std::nullopt : std::optional(ContainerPlace{});
  for (const bool init : {false, true}) {
    const std::vector<wire::Container>& containers = init ? spec.init_containers : spec.containers;
    const auto found = std::ranges::find(containers, named.text(), &wire::Container::name);
    if (found != containers.end())
      return ContainerPlace{init, static_cast<size_t>(found - containers.begin())};
  }
  return named.refuse("the pod has no container or init container of that name");
}

}  // namespace muster::cache
