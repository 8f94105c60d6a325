// The messages by which a Cluster learns what the API server holds. Values only, so that they can be
// made on one thread and applied on another.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "framework/budgets.h"
#include "framework/change_kinds.h"
#include "framework/declarations.h"
#include "framework/devices.h"
#include "framework/labels.h"
#include "framework/node.h"
#include "framework/pod.h"
#include "framework/storage.h"
#include "framework/telemetry.h"
#include "framework/workloads.h"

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

template <typename... Infos>
using ChangeWithParts =
    std::variant<Set<Infos>..., Remove<Infos>..., Replace<Infos>..., StorageChange, DeviceChange,
                 WorkloadChange, BudgetChange, DeclarationChange, TelemetryChange>;

using Change = ChangeWithParts<PodInfo, NodeInfo, NamespaceInfo, RuntimeClassInfo>;

}  // namespace muster
