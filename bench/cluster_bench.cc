// muster, the real kube-scheduler with its rate limit lifted, and the API server's ceiling, side by side.
// Prints the medians, and plots them.

#include <algorithm>
#include <format>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

#include <absl/log/initialize.h>
#include <absl/strings/str_split.h>

#include "bench/race.h"

namespace muster::launcher {
namespace {

constexpr std::array<std::string_view, kFigures> kFigureNames = {
    "Pods bound a second", "Start to first bind, s", "Create to bound, ms",
    "CPU a pod, ms",       "Peak memory, MiB",       "Idle, % of a core"};

struct Standings {
  std::string_view workload;
  std::array<Figures, kSubjects> medians;
};

// The subjects take turns, so that a slow minute of the machine's hits them alike.
Standings compare(const Course& course, int repeats, std::string_view subjects) {
  std::array<std::vector<Figures>, kSubjects> runs;
  for (int round = 0; round < repeats; ++round) {
    for (const Subject subject : {kCeiling, kKube, kMuster})
      runs[subject].push_back(subjects.contains(kSubjectNames[subject]) ? race(subject, course) : Figures{});
  }
  Standings standings{course.workload};
  std::cout << std::format("\n{:24}{:>16}{:>16}{:>16}\n", course.workload, kSubjectNames[0], kSubjectNames[1],
                           kSubjectNames[2]);
  for (size_t figure = 0; figure < kFigures; ++figure) {
    std::cout << std::format("{:24}", kFigureNames[figure]);
    for (size_t subject = 0; subject < kSubjects; ++subject) {
      std::ranges::sort(runs[subject], {}, [&](const Figures& run) { return run[figure]; });
      const double median = standings.medians[subject][figure] = runs[subject][repeats / 2][figure];
      std::cout << (median > 0 ? std::format("{:16.2f}", median) : std::format("{:>16}", "-"));
    }
    std::cout << "\n" << std::flush;
  }
  return standings;
}

// A panel of bars for each of three figures.
std::string plot(const std::vector<Standings>& all) {
  constexpr std::array kColours = {"#9aa5b1", "#d9822b", "#2a6fdb"};
  constexpr int kLeft = 170;
  constexpr int kPanel = 240;
  constexpr int kRow = 18;
  const auto top_of = [](size_t workload, size_t subject) {
    return 40 + static_cast<int>(workload * (kSubjects + 1) + subject) * kRow;
  };
  const auto text = [](double x, int y, std::string_view words) {
    return std::format("<text x=\"{:.0f}\" y=\"{}\">{}</text>\n", x, y + 12, words);
  };
  std::string svg = std::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{}\" height=\"{}\" font-family=\"sans-serif\" "
      "font-size=\"12\">\n"
      "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n",
      kLeft + 3 * kPanel, top_of(all.size(), 0));
  for (size_t row = 0; row < all.size(); ++row) {
    svg += text(10, top_of(row, 0), all[row].workload);
    for (size_t subject = 0; subject < kSubjects; ++subject)
      svg += text(65, top_of(row, subject), kSubjectNames[subject]);
  }
  for (int left = kLeft; const Figure figure : {kPodsPerSecond, kCpuMsPerPod, kPeakMiB}) {
    double most = 0;
    for (const Standings& one : all) {
      for (const Figures& median : one.medians) most = std::max(most, median[figure]);
    }
    svg += text(left, 10, kFigureNames[figure]);
    for (size_t row = 0; row < all.size(); ++row) {
      for (size_t subject = 0; subject < kSubjects; ++subject) {
        const double value = all[row].medians[subject][figure];
        if (value <= 0) continue;
        const double width = (kPanel - 60) * value / most;
        svg += std::format("<rect x=\"{}\" y=\"{}\" width=\"{:.1f}\" height=\"{}\" fill=\"{}\"/>\n", left,
                           top_of(row, subject), width, kRow - 3, kColours[subject]);
        svg +=
            text(left + width + 5, top_of(row, subject), std::format("{:.{}f}", value, value < 30 ? 2 : 0));
      }
    }
    left += kPanel;
  }
  return svg + "</svg>\n";
}

}  // namespace
}  // namespace muster::launcher

int main(int argc, char** argv) try {
  using namespace muster::launcher;
  if (argc != 7)
    throw std::invalid_argument(
        "usage: muster-bench-cluster WORKLOAD,... NODES PODS REPEATS PLOT.svg SUBJECT,...");
  absl::InitializeLog();
  std::vector<Standings> all;
  for (const std::string_view workload : absl::StrSplit(argv[1], ',')) {
    if (workload != "plain" && workload != "gang" && workload != "spread")
      throw std::invalid_argument("the workloads are plain, gang and spread");
    all.push_back(compare({workload, std::stoi(argv[2]), std::stoi(argv[3])}, std::max(std::stoi(argv[4]), 1),
                          argv[6]));
  }
  std::ofstream(argv[5]) << plot(all);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
