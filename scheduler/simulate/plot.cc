#include "scheduler/simulate/plot.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "scheduler/explain/html.h"

namespace muster::simulate {
namespace {

constexpr double kPlotWidth = 540;
constexpr double kPlotHeight = 250;
constexpr double kPlotLeft = 58;
constexpr double kPlotRight = kPlotWidth - 18;
constexpr double kPlotTop = 8;
constexpr double kPlotBottom = kPlotHeight - 40;

// An axis from 0, with ticks at round numbers.
class Scale {
 public:
  Scale(const Axis& axis, double largest) : end_(std::max(largest, axis.least_end)) {
    if (end_ <= 0) end_ = 1;
    if (axis.unit == Axis::Unit::kPercent) suffix_ = "%";
    if (axis.unit == Axis::Unit::kSeconds) {
      for (const auto& [seconds, suffix] : {std::pair(1, "s"), {60, "m"}, {3600, "h"}, {86400, "d"}}) {
        if (seconds == 1 || end_ >= 3 * seconds) std::tie(unit_, suffix_) = std::pair(seconds, suffix);
      }
    }
    const double finest = end_ / unit_ / kMostTicks;
    const double power = std::pow(10, std::floor(std::log10(finest)));
    for (const double factor : {10, 5, 2, 1}) {
      if (factor * power >= finest) step_ = factor * power * unit_;
    }
    if (axis.unit == Axis::Unit::kCount) step_ = std::max(step_, 1.0);
  }

  int last_tick() const { return static_cast<int>(end_ / step_ + 1e-9); }
  double tick(int index) const { return index * step_; }
  std::string label(int index) const { return absl::StrCat(tick(index) / unit_, index > 0 ? suffix_ : ""); }
  double place(double value, double from, double to) const { return from + (to - from) * value / end_; }

 private:
  static constexpr int kMostTicks = 7;

  double end_;
  double unit_ = 1;
  double step_ = 1;
  std::string_view suffix_;
};

// Steps, of which level ones are joined.
std::string path_through(const std::vector<Series::Point>& points, const Scale& x, const Scale& y) {
  std::string path;
  for (size_t i = 0; i < points.size(); ++i) {
    if (i > 0 && i + 1 < points.size() && points[i].y == points[i - 1].y) continue;
    absl::StrAppend(&path, i == 0 ? "M" : "H",
                    absl::StrFormat("%.1f", x.place(points[i].x, kPlotLeft, kPlotRight)), i == 0 ? " " : "V",
                    absl::StrFormat("%.1f", y.place(points[i].y, kPlotBottom, kPlotTop)));
  }
  return path;
}

std::string axes_of(const Plot& plot, const Scale& x, const Scale& y) {
  std::string svg;
  for (int i = 0; i <= y.last_tick(); ++i) {
    const double at = y.place(y.tick(i), kPlotBottom, kPlotTop);
    absl::StrAppendFormat(&svg, R"(<line x1="%g" x2="%g" y1="%.1f" y2="%.1f"/>)", kPlotLeft, kPlotRight, at,
                          at);
    absl::StrAppendFormat(&svg, R"(<text x="%g" y="%.1f" text-anchor="end">%s</text>)", kPlotLeft - 6, at + 4,
                          y.label(i));
  }
  for (int i = 0; i <= x.last_tick(); ++i) {
    absl::StrAppendFormat(&svg, R"(<text x="%.1f" y="%g" text-anchor="middle">%s</text>)",
                          x.place(x.tick(i), kPlotLeft, kPlotRight), kPlotBottom + 17, x.label(i));
  }
  absl::StrAppendFormat(&svg, R"(<text x="%g" y="%g" text-anchor="middle">%s</text>)",
                        (kPlotLeft + kPlotRight) / 2, kPlotHeight - 4, html::escape(plot.x.label));
  absl::StrAppendFormat(
      &svg, R"svg(<text transform="translate(11 %g) rotate(-90)" text-anchor="middle">%s</text>)svg",
      (kPlotTop + kPlotBottom) / 2, html::escape(plot.y.label));
  return svg;
}

}  // namespace

std::string as_html(const Plot& plot) {
  Series::Point largest;
  std::string legend;
  for (const Series& series : plot.series) {
    legend += html::legend_entry(series.colour, series.label);
    for (const auto& [x, y] : series.points) largest = {std::max(largest.x, x), std::max(largest.y, y)};
  }
  const Scale x(plot.x, largest.x);
  const Scale y(plot.y, largest.y);
  std::string svg = axes_of(plot, x, y);
  for (const Series& series : plot.series | std::views::reverse) {
    if (series.points.empty()) continue;
    absl::StrAppend(&svg, "\n<path d=\"", path_through(series.points, x, y));
    if (plot.stacked) {
      absl::StrAppend(&svg, "V", kPlotBottom, "H", kPlotLeft, R"(Z" style="fill:)", series.colour);
    } else {
      // Each line is wider than the one on top of it, so that both show where they agree.
      absl::StrAppend(&svg, R"(" class="trace" style="stroke:)", series.colour,
                      &series == &plot.series.front() ? "" : ";stroke-width:4;opacity:.8");
    }
    absl::StrAppend(&svg, "\"><title>", html::escape(series.label), "</title></path>");
  }
  return absl::StrFormat(R"(<section><h2>%s</h2><ul class="legend">%s</ul>)"
                         R"(<svg viewBox="0 0 %g %g" role="img" aria-label="%s">%s</svg></section>)",
                         html::escape(plot.title), legend, kPlotWidth, kPlotHeight, html::escape(plot.title),
                         svg);
}

}  // namespace muster::simulate
