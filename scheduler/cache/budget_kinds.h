// Decodes PodDisruptionBudgets.
#pragma once

#include "scheduler/cache/kinds.h"

namespace muster::cache {

inline void watch_budgets(Kinds& /*kinds*/) {}

}  // namespace muster::cache
