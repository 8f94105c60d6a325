// Judges every node for one pod, rule by rule.
#pragma once

#include <vector>

#include "framework/transaction.h"
#include "scheduler/explain/explanation.h"

namespace muster::explain {

// Places as many members as fit together, and returns one that is left over, or else the last. `pod` is
// one that does not run. The gang's own held room is given up first.
Member place_what_fits(const Workbench& bench, Transaction& transaction, Pod& pod);

// The nodes that come closest to taking the member are first in `nearest`.
Diagnosis diagnose(const Workbench& bench, const Member& member, std::vector<const Node*>& nearest);

// As if the bound pod were placed anew now.
std::vector<NodeScores> score_nodes(const Workbench& bench, Pod& pod);

// The taints of the node that keep a pod of this shape off it.
std::vector<Taint> untolerated_taints(const Shape& shape, const Node& node);
// `key=value:Effect`
std::string taint_text(const Taint& taint);

}  // namespace muster::explain
