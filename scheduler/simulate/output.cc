#include "scheduler/simulate/output.h"

#include <algorithm>
#include <ranges>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "scheduler/kube/json.h"

namespace muster::simulate {
namespace {

constexpr size_t kPodsShown = 20;
constexpr size_t kTracePodsShown = 5;

using TextRow = std::vector<std::string>;

std::string aligned(const std::vector<TextRow>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const TextRow& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const TextRow& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) line.append(row[i]).append(widths[i] - row[i].size() + 3, ' ');
    // A name from a file must not steer the terminal.
    std::ranges::replace_if(line, [](char c) { return absl::ascii_iscntrl(c); }, '?');
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

std::string pod_table(TextRow header, const std::vector<Result::Entry>& entries, size_t most) {
  if (entries.empty()) return "";
  std::vector<TextRow> rows = {std::move(header)};
  for (const auto& [pod, detail] : entries | std::views::take(most)) rows.push_back({pod, detail});
  if (entries.size() <= most) return aligned(rows) + "\n";
  return absl::StrCat(aligned(rows), "... and ", entries.size() - most, " more; --output=json lists all\n\n");
}

std::string in_seconds(absl::Duration time) {
  return absl::FormatDuration(absl::Floor(time + absl::Milliseconds(500), absl::Seconds(1)));
}

std::string percent_of(double part, Int128 whole) {
  return whole > 0 ? absl::StrFormat("%.1f%%", 100 * part / static_cast<double>(whole)) : "-";
}

// Rows of a label and a value. Every result of one input has the same labels.
std::vector<TextRow> summary_of(const Result& result, Input::Mode mode, const std::set<Name>& queues) {
  const bool replay = mode == Input::Mode::kReplay;
  const std::string_view mean = replay ? ", mean" : "";
  std::vector<TextRow> rows = {
      {"Placed", absl::StrCat(result.placements.size())},
      {"Evicted", absl::StrCat(result.evictions.size())},
      {mode == Input::Mode::kFill ? "Dropped" : "Waiting", absl::StrCat(result.waiting.size())}};
  double gpus = 0;
  for (const Name& gpu : kGpuResources) gpus += result.allocated[gpu];
  const Int128 all_gpus = gpus_in(result.capacity);
  const auto of_all_gpus = [&](double part) {
    return absl::StrFormat("%s (%.*f of %d)", percent_of(part, all_gpus), replay ? 1 : 0, part,
                           static_cast<int64_t>(all_gpus));
  };
  if (all_gpus > 0) rows.push_back({absl::StrCat("GPUs allocated", mean), of_all_gpus(gpus)});
  if (all_gpus > 0 && replay)
    rows.push_back({"GPUs allocated, peak", of_all_gpus(static_cast<double>(result.peak_gpus))});
  rows.push_back(
      {absl::StrCat("CPU allocated", mean), percent_of(result.allocated[kCpu], result.capacity[kCpu])});
  rows.push_back({absl::StrCat("Memory allocated", mean),
                  percent_of(result.allocated[kMemory], result.capacity[kMemory])});
  if (replay) {
    const std::vector<absl::Duration>& waits = result.waits;
    const auto rank = [&](size_t percent) {
      return waits.empty() ? "-" : in_seconds(waits[(waits.size() * percent + 99) / 100 - 1]);
    };
    const absl::Duration total = std::ranges::fold_left(waits, absl::ZeroDuration(), std::plus());
    rows.push_back({"Wait, mean", waits.empty() ? "-" : in_seconds(total / std::ssize(waits))});
    rows.push_back({"Wait, median", rank(50)});
    rows.push_back({"Wait, 95th percentile", rank(95)});
    rows.push_back({"Wait, longest", rank(100)});
    rows.push_back({"Time replayed", in_seconds(result.span)});
  }
  if (queues.size() < 2) return rows;
  for (const Name& queue : queues) {
    const auto found = result.queues.find(queue);
    const Result::QueueUse use = found != result.queues.end() ? found->second : Result::QueueUse();
    rows.push_back({absl::StrCat("Queue ", queue),
                    absl::StrFormat("%.*f GPUs, %d placed, %d evicted, %d waiting", replay ? 1 : 0, use.gpus,
                                    use.placed, use.evicted, use.waiting)});
  }
  return rows;
}

std::set<Name> queues_of(std::span<const Result> results) {
  std::set<Name> queues;
  for (const Result& result : results) queues.insert_range(result.queues | std::views::keys);
  return queues;
}

}  // namespace

std::string as_json(const Result& result) {
  const auto list = [](const std::vector<Result::Entry>& entries, std::string_view detail_key) {
    std::string text = "[";
    for (const auto& [pod, detail] : entries) {
      absl::StrAppend(&text, text.size() > 1 ? "," : "", "\n    {\"pod\": ", kube::Json(pod).dump(), ", \"",
                      detail_key, "\": ", kube::Json(detail).dump(), "}");
    }
    return text + (entries.empty() ? "]" : "\n  ]");
  };
  return absl::StrCat("{\n  \"placements\": ", list(result.placements, "node"),
                      ",\n  \"evictions\": ", list(result.evictions, "message"),
                      ",\n  \"waiting\": ", list(result.waiting, "message"), "\n}\n");
}

std::string as_tables(const Result& result, Input::Mode mode) {
  const size_t most = mode == Input::Mode::kSettle ? kPodsShown : kTracePodsShown;
  return absl::StrCat(
      pod_table({"PLACED", "NODE"}, result.placements, most),
      pod_table({"EVICTED", "WHY"}, result.evictions, most),
      pod_table({mode == Input::Mode::kFill ? "DROPPED" : "WAITING", "WHY"}, result.waiting, most),
      aligned(summary_of(result, mode, queues_of({&result, 1}))));
}

std::string as_comparison(std::span<const Result> results, std::span<const std::string> titles,
                          Input::Mode mode) {
  std::vector<TextRow> rows = {{""}};
  rows.front().append_range(titles);
  const std::set<Name> queues = queues_of(results);
  for (const Result& result : results) {
    size_t at = 0;
    for (TextRow& row : summary_of(result, mode, queues)) {
      if (++at == rows.size()) rows.push_back({row.front()});
      rows[at].push_back(std::move(row.back()));
    }
  }
  return aligned(rows);
}

}  // namespace muster::simulate
