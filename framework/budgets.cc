#include "framework/budgets.h"

#include <algorithm>
#include <ranges>
#include <set>

#include <absl/functional/overload.h>

namespace muster {
namespace {

// Visits the budgets of one namespace.
void visit_in(auto& by_namespace, const Name& ns, auto visit) {
  const auto found = by_namespace.find(ns);
  if (found != by_namespace.end()) std::ranges::for_each(found->second | std::views::values, visit);
}

bool covers(const Budget& budget, const Pod& pod) {
  return budget.selector && budget.selector->matches(pod.labels);
}

}  // namespace

void Budgets::apply(BudgetChange change, News& news) {
  std::visit(absl::Overload{[&](Set<BudgetInfo>& one) { set(std::move(one.info)); },
                            [&](Remove<BudgetInfo>& one) { remove(one.info); },
                            [&](Replace<BudgetInfo>& kind) { replace(std::move(kind.all)); }},
             change);
  news.announce(changed_);
}

std::vector<BudgetInfo> Budgets::contents() const {
  std::vector<BudgetInfo> all;
  for (const auto& [ns, budgets] : by_namespace_) {
    for (const auto& [name, budget] : budgets) all.emplace_back(budget).allowed = budget.remaining();
  }
  return all;
}

void Budgets::set(BudgetInfo info) {
  Budget& budget = by_namespace_[info.ns][info.name];
  auto newly_lists = [&](const std::string& pod) {
    return std::ranges::contains(info.disrupted, pod) && !std::ranges::contains(budget.disrupted, pod);
  };
  // The watches of pods and budgets keep no common order, so a status may be older than a pod's leaving. It
  // stands for no more of those that it does not list than its allowance has dropped by.
  ptrdiff_t unlisted =
      ptrdiff_t{budget.allowed} - info.allowed - std::ranges::count_if(info.disrupted, newly_lists);
  std::erase_if(budget.unreflected, [&](const Budget::Spent& spent) {
    return newly_lists(spent.pod.name) || (spent.left && unlisted-- > 0);
  });
  static_cast<BudgetInfo&>(budget) = std::move(info);
}

void Budgets::remove(const BudgetInfo& info) {
  auto& budgets = by_namespace_[info.ns];
  budgets.erase(info.name);
  if (budgets.empty()) by_namespace_.erase(info.ns);
}

void Budgets::replace(std::vector<BudgetInfo> all) {
  readable_ = true;
  std::set<std::pair<Name, Name>> gone;
  for (const auto& [ns, budgets] : by_namespace_) {
    for (const auto& [name, budget] : budgets) gone.emplace(ns, name);
  }
  for (BudgetInfo& info : all) {
    gone.erase({info.ns, info.name});
    set(std::move(info));
  }
  for (const auto& [ns, name] : gone) remove({.ns = ns, .name = name});
}

std::vector<const Budget*> Budgets::covering(const Pod& pod) const {
  std::vector<const Budget*> found;
  visit_in(by_namespace_, pod.ref.ns, [&](const Budget& budget) {
    if (covers(budget, pod)) found.push_back(&budget);
  });
  return found;
}

void Budgets::spend(const Pod& pod) {
  visit_in(by_namespace_, pod.ref.ns, [&](Budget& budget) {
    if (covers(budget, pod)) budget.unreflected.push_back({pod.ref});
  });
}

void Budgets::refund(const PodRef& pod, News& news) {
  visit_in(by_namespace_, pod.ns, [&](Budget& budget) {
    if (std::erase_if(budget.unreflected, [&](const Budget::Spent& spent) { return spent.pod == pod; }) > 0) {
      news.announce(changed_);
    }
  });
}

void Budgets::saw_leave(const PodRef& pod) {
  visit_in(by_namespace_, pod.ns, [&](Budget& budget) {
    for (Budget::Spent& spent : budget.unreflected) spent.left |= spent.pod == pod;
  });
}

}  // namespace muster
