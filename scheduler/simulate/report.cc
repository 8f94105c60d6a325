#include "scheduler/simulate/report.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <ranges>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "scheduler/explain/html.h"
#include "scheduler/simulate/output.h"
#include "scheduler/simulate/plot.h"

namespace muster::simulate {
namespace {

using html::escape;
using html::Palette;

constexpr std::string_view kReportTitle = "muster simulation";
constexpr size_t kQueuesListed = 50;
constexpr size_t kPodsListed = 20;
constexpr size_t kWaitsPlotted = 400;

constexpr std::string_view kReportStyle = R"(
#summary thead th{color:var(--text);font-size:14px;font-weight:600}
#summary table{table-layout:fixed}#summary tr>:first-child{width:30%}
.name{min-width:110px;width:32%}.why{overflow-wrap:anywhere}.gauge{width:55%;min-width:110px;vertical-align:middle}
.gauge svg{max-width:none;height:14px;overflow:visible}.gauge line{stroke:var(--text);stroke-width:2}
)";

// The first colours are left to the queues.
std::string colour_of_run(size_t run) { return Palette::colour(run + 4); }

std::map<Name, double> largest_uses(std::span<const Result> results) {
  std::map<Name, double> sizes;
  for (const Result& result : results) {
    for (const auto& [queue, use] : result.queues) sizes[queue] = std::max(sizes[queue], use.used);
  }
  return sizes;
}

class HtmlReport {
 public:
  HtmlReport(std::span<const Result> results, std::span<const std::string> titles, Input::Mode mode)
      : results_(results),
        titles_(titles),
        mode_(mode),
        has_gpus_(gpus_in(results.front().capacity) > 0),
        capacity_(has_gpus_ ? static_cast<double>(gpus_in(results.front().capacity))
                            : static_cast<double>(results.front().capacity[kCpu]) / 1000),
        unit_(has_gpus_ ? "GPUs" : "Cores"),
        sizes_(largest_uses(results)),
        palette_(sizes_) {}

  std::string body() && {
    add_summary();
    add(R"(<div class="plots">)");
    if (mode_ != Input::Mode::kSettle) add(as_html(allocation_plot()), as_html(waiting_plot()));
    if (has_waits(results_, mode_)) add(as_html(waits_plot()));
    if (mode_ != Input::Mode::kFill) add_allocation();
    if (mode_ != Input::Mode::kSettle) add_for_each([&](size_t run) { add(as_html(queue_plot(run))); });
    add_for_each([&](size_t run) { add_shares(run); });
    add_pods("Evicted", &Result::evictions);
    add_pods(mode_ == Input::Mode::kFill ? "Dropped" : "Left waiting", &Result::waiting);
    add("</div>\n");
    return std::move(body_);
  }

 private:
  void add(const auto&... markup) { absl::StrAppend(&body_, markup...); }

  // The sections of several configs begin a row, to stand side by side.
  void add_for_each(auto add_section) {
    if (results_.size() > 1) add("</div>\n", R"(<div class="plots">)");
    for (size_t run = 0; run < results_.size(); ++run) add_section(run);
  }

  std::string heading(std::string_view subject, size_t run) const {
    return results_.size() > 1 ? absl::StrCat(subject, ": ", titles_[run]) : std::string(subject);
  }

  void add_summary() {
    add(R"(<section id="summary"><div class="scroll"><table><thead><tr><th>Summary</th>)");
    for (size_t run = 0; run < results_.size(); ++run) {
      add(R"(<th class="why"><span class="swatch" style="background:)", colour_of_run(run), "\"></span>",
          escape(titles_[run]), "</th>");
    }
    add("</tr></thead><tbody>\n");
    // The rows of the queues come last, and have a section of their own.
    for (const TextRow& row : summary_rows(results_, mode_)) {
      if (row.front().starts_with("Queue ")) break;
      add(R"(<tr><th class="name">)", escape(row.front()), "</th>");
      for (const std::string& cell : row | std::views::drop(1))
        add(R"(<td class="why">)", escape(cell), "</td>");
      add("</tr>\n");
    }
    add("</tbody></table></div>");
    if (sizes_.size() > 1) {
      add("<p><small>Fairness is 1 when every queue receives the same part of its fair share, and 1/n when "
          "only "
          "one of n queues receives any.</small></p>");
    }
    add("</section>\n");
  }

  double percent(double amount) const { return capacity_ > 0 ? 100 * amount / capacity_ : 0; }

  Axis progress_axis() const {
    if (mode_ == Input::Mode::kFill)
      return {absl::StrCat(unit_, " asked for so far, against capacity"), Axis::Unit::kPercent};
    Axis axis{"Time", Axis::Unit::kSeconds};
    for (const Result& result : results_) axis.least_end = std::max(axis.least_end, result.samples.back().at);
    return axis;
  }

  std::vector<Series::Point> points_of(size_t run, auto value_of) const {
    std::vector<Series::Point> points;
    for (const Sample& sample : results_[run].samples)
      points.emplace_back(mode_ == Input::Mode::kFill ? percent(sample.at) : sample.at, value_of(sample));
    return points;
  }

  std::vector<Series> line_for_each(auto value_of) const {
    std::vector<Series> lines;
    lines.reserve(results_.size());
    for (size_t run = 0; run < results_.size(); ++run)
      lines.emplace_back(titles_[run], colour_of_run(run), points_of(run, value_of));
    return lines;
  }

  static double used_by(const Sample& sample, auto is_counted) {
    double used = 0;
    for (const auto& [queue, standing] : sample.queues) used += is_counted(queue) ? standing.used : 0;
    return used;
  }
  static double used_in(const Sample& sample) {
    return used_by(sample, [](const Name&) { return true; });
  }

  Plot allocation_plot() const {
    return {absl::StrCat(unit_, " allocated"),
            progress_axis(),
            {"Of capacity", Axis::Unit::kPercent, 100},
            line_for_each([&](const Sample& sample) { return percent(used_in(sample)); })};
  }

  Plot waiting_plot() const {
    return {mode_ == Input::Mode::kFill ? "Pods dropped" : "Pods waiting",
            progress_axis(),
            {"Pods", Axis::Unit::kCount},
            line_for_each([](const Sample& sample) { return static_cast<double>(sample.waiting); })};
  }

  Plot waits_plot() const {
    Plot plot{mode_ == Input::Mode::kReplay ? "Waits of the pods that were placed"
                                            : "Ages of the pods left waiting",
              {"Wait", Axis::Unit::kSeconds},
              {"Pods that waited no longer", Axis::Unit::kPercent, 100}};
    for (size_t run = 0; run < results_.size(); ++run) {
      const std::vector<absl::Duration>& waits = results_[run].waits;
      Series& line = plot.series.emplace_back(titles_[run], colour_of_run(run));
      const size_t steps = std::min(waits.size(), kWaitsPlotted);
      if (steps > 0) line.points.emplace_back();
      for (size_t step = 1; step <= steps; ++step) {
        const size_t pods = waits.size() * step / steps;
        line.points.emplace_back(static_cast<double>(absl::ToInt64Seconds(waits[pods - 1])),
                                 100.0 * static_cast<double>(pods) / static_cast<double>(waits.size()));
      }
    }
    return plot;
  }

  Plot queue_plot(size_t run) const {
    Plot plot{
        heading("Use by queue", run), progress_axis(), {unit_, Axis::Unit::kNumber, capacity_}, {}, true};
    for (const auto& [top, colour] : palette_.coloured()) {
      const auto is_below = [&](const Name& queue) {
        return queue <= top && palette_.coloured().contains(queue);
      };
      plot.series.emplace_back(
          top.str(), colour, points_of(run, [&](const Sample& sample) { return used_by(sample, is_below); }));
    }
    if (palette_.rest() > 0) {
      plot.series.emplace_back(html::counted(palette_.rest(), "smaller queue"), std::string(Palette::kRest),
                               points_of(run, used_in));
    }
    return plot;
  }

  // A cell with a bar, and perhaps a mark. Both are parts of its width.
  void add_gauge(double part, std::string_view colour, std::optional<double> mark = {}) {
    add(R"(<td class="gauge"><svg>)");
    constexpr std::string_view kBar = R"(<rect width="%.1f%%" height="100%%" style="fill:%s"/>)";
    add(absl::StrFormat(kBar, 100.0, "var(--free)"),
        absl::StrFormat(kBar, 100 * std::min(part, 1.0), colour));
    if (mark) add(absl::StrFormat(R"(<line x1="%1$.1f%%" x2="%1$.1f%%" y1="-3" y2="17"/>)", 100 * *mark));
    add("</svg></td>");
  }

  void add_allocation() {
    add("<section><h2>Allocated", mode_ == Input::Mode::kReplay ? ", mean over time" : "",
        "</h2><table><tbody>");
    for (const auto& [resource, capacity] : results_.front().capacity) {
      if (resource == kPods || capacity <= 0) continue;
      for (size_t run = 0; run < results_.size(); ++run) {
        const double part = results_[run].allocated[resource] / static_cast<double>(capacity);
        add(run == 0 ? "<tr>" : R"(<tr style="border:0">)", R"(<th class="name">)",
            run == 0 ? escape(resource.text()) : "", "</th>");
        add_gauge(part, colour_of_run(run));
        add(absl::StrFormat(R"(<td class="number">%.1f%%</td></tr>)", 100 * part));
      }
    }
    add("</tbody></table></section>");
  }

  void add_shares(size_t run) {
    if (sizes_.empty()) return;
    std::vector<Name> queues(std::from_range, sizes_ | std::views::keys);
    std::ranges::stable_sort(queues, std::greater(), [&](const Name& queue) { return sizes_.at(queue); });
    queues.resize(std::min(queues.size(), kQueuesListed));
    double scale = 0;
    for (const Result& result : results_) {
      for (const auto& [queue, use] : result.queues) scale = std::max({scale, use.used, use.share});
    }
    scale = scale > 0 ? scale * 1.05 : 1;
    add("<section><h2>", escape(heading("Use against fair share", run)),
        R"(</h2><div class="scroll"><table><thead><tr><th>Queue</th><th>)", unit_,
        mode_ == Input::Mode::kReplay ? ", mean" : "", "</th>");
    for (const char* column :
         {"Used", "Share", "Placed", "Evicted", mode_ == Input::Mode::kFill ? "Dropped" : "Waiting"})
      add(R"(<th class="number">)", column, "</th>");
    add("</tr></thead><tbody>\n");
    for (const Name& queue : queues) {
      const auto found = results_[run].queues.find(queue);
      const Result::QueueUse use = found != results_[run].queues.end() ? found->second : Result::QueueUse();
      add(R"(<tr><th class="name">)", escape(queue.text()), "</th>");
      add_gauge(use.used / scale, palette_.of(queue), use.share / scale);
      for (const double amount : {use.used, use.share})
        add(absl::StrFormat(R"(<td class="number">%.1f</td>)", amount));
      for (const int pods : {use.placed, use.evicted, use.waiting})
        add(R"(<td class="number">)", html::grouped(pods), "</td>");
      add("</tr>\n");
    }
    add("</tbody></table></div>");
    if (sizes_.size() > queues.size())
      add("<p><small>And ", html::counted(sizes_.size() - queues.size(), "smaller queue"), ".</small></p>");
    add("</section>");
  }

  void add_pods(std::string_view subject, std::vector<Result::Entry> Result::* list) {
    if (std::ranges::all_of(results_, [&](const Result& result) { return (result.*list).empty(); })) return;
    add_for_each([&](size_t run) {
      const std::vector<Result::Entry>& entries = results_[run].*list;
      add("<section><h2>", escape(heading(subject, run)), "</h2><table><tbody>\n");
      for (const auto& [pod, why, gpus] : entries | std::views::take(kPodsListed))
        add(R"(<tr><th class="name">)", escape(pod), R"(</th><td class="why">)", escape(why), "</td></tr>\n");
      add("</tbody></table>");
      if (entries.empty()) add(R"(<p class="faint">None.</p>)");
      if (entries.size() > kPodsListed)
        add("<p><small>And ", html::grouped(entries.size() - kPodsListed), " more.</small></p>");
      add("</section>");
    });
  }

  const std::span<const Result> results_;
  const std::span<const std::string> titles_;
  const Input::Mode mode_;
  const bool has_gpus_;
  const double capacity_;  // In the samples' unit.
  const std::string unit_;
  const std::map<Name, double> sizes_;  // The most that each queue used in any run.
  const Palette palette_;
  std::string body_;
};

bool is_report(const std::string& path) {
  std::string head(1024, '\0');
  std::ifstream(path, std::ios::binary).read(head.data(), std::ssize(head));
  return head.starts_with(html::kOpening) && head.contains(absl::StrCat("<title>", kReportTitle, "</title>"));
}

}  // namespace

std::string as_report(std::span<const Result> results, std::span<const std::string> titles, Input::Mode mode,
                      std::string_view source) {
  const std::string_view how = mode == Input::Mode::kReplay ? "replayed on a virtual clock"
                               : mode == Input::Mode::kFill ? "filled in file order"
                                                            : "scheduled until nothing changed";
  return html::document(kReportTitle, absl::StrCat(source, ", ", how), absl::StrCat(kPlotStyle, kReportStyle),
                        HtmlReport(results, titles, mode).body());
}

absl::Status check_report_path(const std::string& path) {
  namespace fs = std::filesystem;
  if (path.empty() || path == "-") return absl::InvalidArgumentError("--report needs the name of a file");
  std::error_code error;
  if (!fs::exists(path, error)) {
    if (fs::is_directory(fs::absolute(path, error).parent_path(), error)) return absl::OkStatus();
    return absl::NotFoundError(absl::StrCat(path, ": cannot write the report: its folder does not exist"));
  }
  if (fs::is_regular_file(path, error) && (fs::is_empty(path, error) || is_report(path)))
    return absl::OkStatus();
  return absl::AlreadyExistsError(
      absl::StrCat(path, ": exists and is not an earlier report; remove it, or give --report another name"));
}

absl::Status write_report(const std::string& path, std::string_view report) {
  if (absl::Status status = check_report_path(path); !status.ok()) return status;
  std::ofstream file(path, std::ios::binary);
  file << report;
  file.close();
  return file ? absl::OkStatus()
              : absl::ErrnoToStatus(errno, absl::StrCat(path, ": cannot write the report"));
}

}  // namespace muster::simulate
