// The parts of a pod's spec that limit or steer where it goes, other than its requests.
#pragma once

#include <optional>
#include <string_view>

#include "framework/pod.h"
#include "scheduler/cache/wire_pod.h"

namespace muster::cache {

inline std::vector<Name> names_of(const std::vector<std::string>& texts) {
  return {texts.begin(), texts.end()};
}
Labels labels_of(const kube::StringMap& entries);
// Null, which matches nothing, if the selector is absent or cannot be understood.
std::optional<Selector> selector_of(const std::optional<wire::LabelSelector>& written);
NodeSelector node_selector_of(const wire::NodeSelector& written);
// Null for an effect that muster does not know.
std::optional<Effect> parse_effect(std::string_view text);

// Everything in a Shape but the requests.
Shape node_constraints(const wire::PodSpec& spec);
Relations relations_of(const wire::Pod& pod);

}  // namespace muster::cache
