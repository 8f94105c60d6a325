// The engine alone, on one core, with the default plugins. An argument runs only the parts whose name has it.

#include <algorithm>
#include <array>
#include <string_view>

#include <absl/strings/str_format.h>
#include <sys/resource.h>

#include "bench/reclaim.h"
#include "bench/workload.h"

namespace muster::testing {
namespace {

constexpr int kNodes = 5000;
constexpr int kPodCount = 80'000;
constexpr int kBatch = 16'000;
constexpr int kRuns = 3;

using Variation = std::function<void(PodBuilder&, int gang)>;

struct Run {
  double seconds = 0;
  int placed = 0;
};

// Times all that the engine's thread does for a pod: taking it in, placing it, and seeing it bound. Pods
// arrive kBatch at a time.
Run fill(Engine& engine, int pods, int gang_size, const Variation& vary = {}) {
  Run run;
  for (int gang = 0; gang * gang_size < pods;) {
    std::vector<PodInfo> batch;
    for (; gang * gang_size < pods && batch.size() < kBatch; ++gang) {
      PodBuilder member = member_of_gang(gang);
      if (vary) vary(member, gang);
      batch.append_range(copies_of(member, gang_size));
    }
    const double began = cpu_seconds();
    for (PodInfo& pod : batch) engine.apply(Set<PodInfo>{std::move(pod)});
    run.placed += settle(engine);
    run.seconds += cpu_seconds() - began;
  }
  return run;
}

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

void print_delays(const char* name, std::vector<double> seconds) {
  if (seconds.empty()) return;
  std::ranges::sort(seconds);
  absl::PrintF("%-36s median %.3f ms, 99th percentile %.3f ms, most %.3f ms\n", name,
               1000 * seconds[seconds.size() / 2], 1000 * seconds[seconds.size() * 99 / 100],
               1000 * seconds.back());
}

// Each member of a waiting gang would fit an empty node, so every pod's end could matter to it.
void print_backlog(const char* setting, int weights, int samples) {
  constexpr int kRunning = 150'000;
  constexpr int kWaitingGangs = 10'000;
  const std::unique_ptr<Engine> engine = loaded_engine(kNodes, weights);
  auto in_queue = [&](PodBuilder& pod) -> PodBuilder& { return weights > 0 ? pod : pod.queue(""); };
  fill(*engine, kRunning - static_cast<int>(engine->cluster().pods().size()), kGangSize,
       [&](PodBuilder& pod, int gang) {
         in_queue(pod).with_shape([&](Shape& shape) {
           // The GPUs would run out first.
           if (gang % 10 == 5) {
             shape.requests.add(Resources{{kGpu, 1}}, -1);
             shape.scoring_requests = shape.requests;
           }
           shape.requests.set(kCpu, shape.requests[kCpu] * 9 / 10);
           shape.scoring_requests.set(kCpu, shape.requests[kCpu]);
         });
       });
  std::vector<PodRef> running;
  for (const auto& [uid, pod] : engine->cluster().pods()) {
    if (!pod->bound_node.empty()) running.push_back(pod->ref);
  }
  std::ranges::sort(running, {}, &PodRef::uid);
  fill(*engine, kWaitingGangs * kGangSize, kGangSize, [&](PodBuilder& pod, int gang) {
    in_queue(pod).gang(absl::StrCat("waiting-", gang), kGangSize).with_shape([&](Shape& shape) {
      shape.requests.set(kCpu, 190'100 + 10 * (gang % kShapes));
    });
  });
  absl::PrintF("%d pods running and %d waiting, %s\n", running.size(), engine->pending().asleep, setting);

  std::vector<double> arrivals;
  std::vector<double> endings;
  for (int i = 0; i < samples; ++i) {
    PodBuilder small = member_of_gang(i % kShapes * kShapes + 2);
    const PodInfo newcomer = copies_of(in_queue(small).gang("", 0), 1).front();
    const double began = cpu_seconds();
    engine->apply(Set<PodInfo>{newcomer});
    const bool placed = settle(*engine) > 0;
    const double between = cpu_seconds();
    engine->apply(Remove<PodInfo>{{.ref = running[i * running.size() / samples]}});
    settle(*engine);
    endings.push_back(cpu_seconds() - between);
    if (placed) arrivals.push_back(between - began);
  }
  print_delays(absl::StrCat("a new pod (", arrivals.size(), " placed)").c_str(), arrivals);
  print_delays("a pod's end", endings);
}

void print_backlog_rows() {
  print_backlog("in one queue", 0, 500);
  print_backlog("in queues that may reclaim", 1, 100);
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
