// The engine alone, on one core, with the default plugins. An argument runs only the parts whose name has it.

#include <algorithm>
#include <array>
#include <string_view>

#include <absl/strings/str_format.h>
#include <sys/resource.h>

#include "bench/backlog.h"
#include "bench/reclaim.h"
#include "bench/workload.h"

namespace muster::testing {
namespace {

constexpr int kPodCount = 80'000;
constexpr int kRuns = 3;

Run median_run(int pods, int gang_size, const Variation& vary = {}) {
  std::array<Run, kRuns> runs;
  std::ranges::generate(runs, [&] { return fill(*loaded_engine(kNodes), pods, gang_size, vary); });
  std::ranges::sort(runs, {}, &Run::seconds);
  return runs[kRuns / 2];
}

void print_rate(const char* name, const Run& run) {
  absl::PrintF("%-36s %8d placed in %5.2f s: %7.0f a second\n", name, run.placed, run.seconds,
               run.placed / run.seconds);
}

void print_placement_rows() {
  auto own = [](const PodBuilder& pod) { return absl::StrCat("job=", pod.gang_name); };
  absl::PrintF("%d nodes, gangs of %d, %d shapes, %d queues; the median of %d runs\n", kNodes, kGangSize,
               kShapes, kQueues, kRuns);
  print_rate("plain", median_run(kPodCount, kGangSize));
  print_rate("spread over zones",
             median_run(kPodCount, kGangSize, [&](PodBuilder& pod, int) { pod.spread(own(pod), "zone"); }));
  print_rate("anti-affinity by host", median_run(kPodCount, kGangSize, [&](PodBuilder& pod, int) {
               pod.away_from(own(pod), "kubernetes.io/hostname");
             }));
}

void print_shapes_row() {
  print_rate("every pod a different shape", median_run(3000, 1, [](PodBuilder& pod, int number) {
               pod.gang("", 0).with_shape([&](Shape& shape) {
                 shape.requests.add(Resources{{kMemory, number << 16}});
                 shape.scoring_requests.add(Resources{{kMemory, number << 16}});
               });
             }));
}

// The peak is the process's, and so of the largest part that has run.
void print_scale_rows() {
  constexpr int kPodsPerNode = 18;  // Beside the two that it starts with.
  const Run small = median_run(kPodsPerNode * kNodes, kGangSize);
  const std::unique_ptr<Engine> engine = loaded_engine(10 * kNodes);
  const Run large = fill(*engine, kPodsPerNode * 10 * kNodes, kGangSize);
  print_rate("5,000 nodes", small);
  print_rate("50,000 nodes", large);
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  absl::PrintF("%d pods in %d MiB at the peak, at %.2f times the cost a pod\n",
               engine->cluster().pods().size(), usage.ru_maxrss / 1024,
               (large.seconds / large.placed) / (small.seconds / small.placed));
}

}  // namespace
}  // namespace muster::testing

int main(int argc, char** argv) {
  using namespace muster::testing;
  const std::array<std::pair<std::string_view, void (*)()>, 5> parts = {{{"placement", print_placement_rows},
                                                                         {"shapes", print_shapes_row},
                                                                         {"backlog", print_backlog_rows},
                                                                         {"reclaim", print_reclaim_rows},
                                                                         {"scale", print_scale_rows}}};
  for (const auto& [name, print] : parts) {
    if (argc > 1 && !name.contains(argv[1])) continue;
    print();
    absl::PrintF("\n");
    std::fflush(stdout);
  }
}
