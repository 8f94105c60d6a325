#include "scheduler/simulate/output.h"

#include <algorithm>
#include <ranges>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "scheduler/kube/json.h"

namespace muster::simulate {
namespace {

constexpr size_t kPodsShown = 20;
constexpr size_t kTracePodsShown = 5;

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
  for (const auto& [pod, detail, gpus] : entries | std::views::take(most)) rows.push_back({pod, detail});
  if (entries.size() <= most) return aligned(rows) + "\n";
  return absl::StrCat(aligned(rows), "... and ", entries.size() - most, " more; --output=json lists all\n\n");
}

std::string in_seconds(absl::Duration time) {
  return absl::FormatDuration(absl::Floor(time + absl::Milliseconds(500), absl::Seconds(1)));
}

std::string percent_of(double part, Int128 whole) {
  return whole > 0 ? absl::StrFormat("%.1f%%", 100 * part / static_cast<double>(whole)) : "-";
}

// Jain's index of the parts of their shares that the queues received, and the least of those parts.
std::vector<TextRow> fairness_of(const Result& result) {
  std::vector<std::pair<double, Name>> parts;
  double sum = 0;
  double squares = 0;
  for (const auto& [queue, use] : result.queues) {
    if (use.share <= 0) continue;
    const double part = use.share_received / use.share;
    parts.emplace_back(part, queue);
    sum += part;
    squares += part * part;
  }
  std::string least = "-";
  if (!parts.empty()) {
    const auto [part, queue] = std::ranges::min(parts);
    least = part > 0.9995 ? "100.0%" : absl::StrFormat("%.1f%% (%s)", 100 * part, queue.text());
  }
  const auto count = static_cast<double>(parts.size());
  return {{"Fairness (Jain's index)", sum > 0 ? absl::StrFormat("%.3f", sum * sum / (count * squares)) : "-"},
          {"Share received, least", least}};
}

// Rows of a label and a value. Every result of one input has the same labels.
std::vector<TextRow> summary_of(const Result& result, Input::Mode mode, const std::set<Name>& queues,
                                bool with_waits) {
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
  if (with_waits) {
    const std::string label = replay ? "Wait" : "Age of waiting";
    const std::vector<absl::Duration>& waits = result.waits;
    const auto rank = [&](size_t percent) {
      return waits.empty() ? "-" : in_seconds(waits[(waits.size() * percent + 99) / 100 - 1]);
    };
    const absl::Duration total = std::ranges::fold_left(waits, absl::ZeroDuration(), std::plus());
    rows.push_back({label + ", mean", waits.empty() ? "-" : in_seconds(total / std::ssize(waits))});
    rows.push_back({label + ", median", rank(50)});
    rows.push_back({label + ", 95th percentile", rank(95)});
    rows.push_back({label + ", longest", rank(100)});
  }
  if (replay) rows.push_back({"Time replayed", in_seconds(result.span)});
  if (queues.size() < 2) return rows;
  rows.append_range(fairness_of(result));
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

bool has_waits(std::span<const Result> results, Input::Mode mode) {
  return mode == Input::Mode::kReplay || std::ranges::any_of(results, [](const Result& result) {
           return !result.waits.empty() && result.waits.back() >= absl::Seconds(1);
         });
}

std::vector<TextRow> summary_rows(std::span<const Result> results, Input::Mode mode) {
  std::vector<TextRow> rows;
  const std::set<Name> queues = queues_of(results);
  for (const Result& result : results) {
    size_t at = 0;
    for (TextRow& row : summary_of(result, mode, queues, has_waits(results, mode))) {
      if (at == rows.size()) rows.push_back({row.front()});
      rows[at++].push_back(std::move(row.back()));
    }
  }
  return rows;
}

std::string as_json(const Result& result) {
  const auto list = [](const std::vector<Result::Entry>& entries, std::string_view detail_key) {
    std::string text = "[";
    for (const auto& [pod, detail, gpus] : entries) {
      const std::string devices = absl::StrJoin(gpus | std::views::transform(&GpuId::number), ", ");
      absl::StrAppend(&text, text.size() > 1 ? "," : "", "\n    {\"pod\": ", kube::Json(pod).dump(), ", \"",
                      detail_key, "\": ", kube::Json(detail).dump(),
                      gpus.empty() ? "" : absl::StrCat(", \"gpuDevices\": [", devices, "]"), "}");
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
      aligned(summary_rows({&result, 1}, mode)));
}

std::string as_comparison(std::span<const Result> results, std::span<const std::string> titles,
                          Input::Mode mode) {
  std::vector<TextRow> rows = {{""}};
  rows.front().append_range(titles);
  rows.append_range(summary_rows(results, mode));
  return aligned(rows);
}

}  // namespace muster::simulate
