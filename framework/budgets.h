// PodDisruptionBudgets.
#pragma once

#include "framework/change_kinds.h"
#include "framework/news.h"
#include "framework/pod.h"

namespace muster {

struct BudgetInfo {};

using BudgetChange = ChangeOf<BudgetInfo>;

class Budgets {
 public:
  void apply(const BudgetChange& /*change*/, News& /*news*/) {}
};

}  // namespace muster
