// PodDisruptionBudgets, and the evictions that their statuses do not show yet.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "framework/change_kinds.h"
#include "framework/news.h"
#include "framework/pod.h"

namespace muster {

struct BudgetInfo {
  Name ns;
  Name name;
  std::optional<Selector> selector;  // An absent one covers no pod.
  int32_t allowed = 0;               // 0 while the status is behind the spec.
  int32_t healthy = 0;
  std::vector<std::string> disrupted;  // The names of pods whose eviction `allowed` already reflects.

  bool operator==(const BudgetInfo&) const = default;
};

using BudgetChange = ChangeOf<BudgetInfo>;

struct Budget : BudgetInfo {
  struct Spent {
    PodRef pod;
    bool left = false;  // The pod was seen going, so the next status reflects it.
  };
  std::vector<Spent> unreflected;

  int remaining() const { return allowed - static_cast<int>(unreflected.size()); }
};

class Budgets {
 public:
  void apply(BudgetChange change, News& news);
  // Each allows only what remains of it.
  std::vector<BudgetInfo> contents() const;

  bool readable() const { return readable_; }
  const Topic& changed() const { return changed_; }
  std::vector<const Budget*> covering(const Pod& pod) const;

  // The pod's eviction was decided; was called off; has begun or ended.
  void spend(const Pod& pod);
  void refund(const PodRef& pod, News& news);
  void saw_leave(const PodRef& pod);

 private:
  void set(BudgetInfo info);
  void remove(const BudgetInfo& info);
  void replace(std::vector<BudgetInfo> all);

  bool readable_ = false;
  Topic changed_;
  std::map<Name, std::map<Name, Budget>> by_namespace_;
};

}  // namespace muster
