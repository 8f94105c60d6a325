// The messages by which a Cluster learns what the API server holds. Values only, so that they can be
// made on one thread and applied on another.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "framework/labels.h"
#include "framework/node.h"
#include "framework/pod.h"

namespace muster {

struct NamespaceInfo {
  Name name;
  Labels labels;

  bool operator==(const NamespaceInfo&) const = default;
};

struct RuntimeClassInfo {
  Name name;
  Labels node_selector;

  bool operator==(const RuntimeClassInfo&) const = default;
};

// The object was created or changed.
template <typename Info>
struct Set {
  Info info;
};

// The object is gone. This carries its last known state.
template <typename Info>
struct Remove {
  Info info;
};

// These are all objects of the kind, and any other is gone. A kind that never gets one is unreadable.
template <typename Info>
struct Replace {
  std::vector<Info> all;
};

template <typename... Infos>
using ChangeOf = std::variant<Set<Infos>..., Remove<Infos>..., Replace<Infos>...>;

using Change = ChangeOf<PodInfo, NodeInfo, NamespaceInfo, RuntimeClassInfo>;

}  // namespace muster
