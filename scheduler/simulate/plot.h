// Plots of lines or stacked areas, as inline SVG.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace muster::simulate {

struct Axis {
  enum class Unit { kNumber, kCount, kPercent, kSeconds };

  std::string label;
  Unit unit = Unit::kNumber;
  double least_end = 0;  // It reaches this far even if the points do not.
};

struct Series {
  struct Point {
    double x = 0;
    double y = 0;  // Holds until the next point.
  };

  std::string label;
  std::string colour;  // CSS.
  std::vector<Point> points;
};

struct Plot {
  std::string title;
  Axis x;
  Axis y;
  std::vector<Series> series;
  // Each series is an area that hides those after it, so its points are the sum of it and those before.
  bool stacked = false;
};

// A section with the title, a legend and the plot. Titles and labels are text.
std::string as_html(const Plot& plot);

inline constexpr std::string_view kPlotStyle = R"(
.plots{display:grid;grid-template-columns:repeat(auto-fit,minmax(min(100%,440px),1fr));gap:0 14px}
.plots h2{overflow-wrap:anywhere}
svg{display:block;width:100%;max-width:720px;font-size:12px}svg text{fill:var(--faint)}
svg line{stroke:var(--line)}svg .trace{fill:none;stroke-width:2;stroke-linejoin:round}
)";

}  // namespace muster::simulate
