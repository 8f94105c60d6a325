#include "scheduler/server/queue_views.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "scheduler/server/terminal.h"

namespace muster {
namespace {

using kube::Json;

// A whole number is written without a point.
Json json_number(double number) {
  constexpr double kLargestExact = 0x1p53;
  const bool whole = number == std::floor(number) && std::abs(number) <= kLargestExact;
  return whole ? Json(static_cast<int64_t>(number)) : Json(number);
}

// To a thousandth, which hides the rounding errors in shares.
Json json_amounts(const Amounts<double>& amounts) {
  Json::Object members;
  for (const auto& [resource, amount] : amounts)
    members[resource.str()] = json_number(std::round(resource == kCpu ? amount : amount * 1000) / 1000);
  return members;
}

std::string notes_on(const QueueRow& row) {
  std::vector<std::string> notes;
  if (!row.declared) notes.emplace_back("not declared");
  if (row.paused) notes.emplace_back("paused");
  if (!row.fault.empty()) notes.push_back(for_terminal(row.fault));
  return absl::StrJoin(notes, "; ");
}

TableLine amount_cells(const QueueRow& row, const Name& resource) {
  const auto bound = [&](const Amounts<double>& amounts) {
    return amounts.lists(resource) ? rounded_amount(resource, amounts[resource]) : "-";
  };
  return {for_terminal(resource.text()),
          bound(row.quota),
          resource == kPods ? "-" : rounded_amount(resource, row.share[resource]),
          rounded_amount(resource, row.used[resource]),
          bound(row.limit),
          rounded_amount(resource, row.waiting[resource])};
}

}  // namespace

Json queues_json(std::span<const QueueRow> rows) {
  Json::Array queues;
  for (const QueueRow& row : rows) {
    queues.emplace_back(Json::Object{{"name", row.name.text()},
                                     {"parent", text_or_null(row.parent.text())},
                                     {"depth", row.depth},
                                     {"declared", row.declared},
                                     {"paused", row.paused},
                                     {"fault", text_or_null(row.fault)},
                                     {"weight", json_number(row.weight)},
                                     {"quota", json_amounts(row.quota)},
                                     {"limit", json_amounts(row.limit)},
                                     {"share", json_amounts(row.share)},
                                     {"used", json_amounts(row.used)},
                                     {"waiting", json_amounts(row.waiting)},
                                     {"runningPods", row.running_pods},
                                     {"waitingPods", row.waiting_pods},
                                     {"waitingGangs", row.waiting_gangs}});
  }
  return Json::Object{{"queues", std::move(queues)}};
}

std::string queues_table(std::span<const QueueRow> rows) {
  if (rows.empty()) return "No queue is declared, and no pod is in one.\n";
  const std::vector<Name> resources = resources_to_show(rows);
  const bool has_gpus = std::ranges::contains(kGpuResources, resources.front());
  std::vector<TableLine> lines = {{"QUEUE", "WEIGHT", "RESOURCE", "QUOTA", "SHARE", "USED", "LIMIT",
                                   "WAITING", "RUNNING PODS", "WAITING PODS", "WAITING GANGS", ""}};
  for (const QueueRow& row : rows) {
    TableLine& first = lines.emplace_back(TableLine{
        std::string(2 * (row.depth - 1), ' ') + for_terminal(row.name.text()), absl::StrCat(row.weight)});
    first.append_range(amount_cells(row, resources.front()));
    first.append_range(TableLine{absl::StrCat(row.running_pods), absl::StrCat(row.waiting_pods),
                                 absl::StrCat(row.waiting_gangs), notes_on(row)});
    for (const Name& resource : std::span(resources).subspan(1)) {
      const bool basic = has_gpus ? std::ranges::contains(kGpuResources, resource) : resource == kMemory;
      const bool in_demand = row.used[resource] > 0 || row.waiting[resource] > 0;
      if (row.quota.lists(resource) || row.limit.lists(resource) || (basic && in_demand))
        lines.emplace_back(2).append_range(amount_cells(row, resource));
    }
  }
  return in_columns(lines);
}

}  // namespace muster
