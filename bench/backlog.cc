#include "bench/backlog.h"

#include <algorithm>

#include <absl/strings/str_format.h>

#include "bench/workload.h"

namespace muster::testing {
namespace {

constexpr int kRunning = 150'000;
constexpr int kWaitingGangs = 10'000;
constexpr int kSamples = 1000;
constexpr absl::Duration kBetweenChanges = absl::Milliseconds(10);

void print_delays(const std::string& name, std::vector<double> seconds) {
  if (seconds.empty()) return;
  std::ranges::sort(seconds);
  absl::PrintF("%-36s median %.3f ms, 99th percentile %.3f ms, most %.3f ms\n", name,
               1000 * seconds[seconds.size() / 2], 1000 * seconds[seconds.size() * 99 / 100],
               1000 * seconds.back());
}

void run_pods(Engine& engine, const Variation& in_queue) {
  fill(engine, kRunning - static_cast<int>(engine.cluster().pods().size()), kGangSize,
       [&](PodBuilder& pod, int gang) {
         in_queue(pod, gang);
         pod.with_shape([&](Shape& shape) {
           // The GPUs would run out first.
           if (gang % 10 == 5) {
             shape.requests.add(Resources{{kGpu, 1}}, -1);
             shape.scoring_requests = shape.requests;
           }
           shape.requests.set(kCpu, shape.requests[kCpu] * 9 / 10);
           shape.scoring_requests.set(kCpu, shape.requests[kCpu]);
         });
       });
}

// Each member would fit an empty node, so every pod's end could matter to it.
Run add_waiting_gangs(Engine& engine, const Variation& in_queue, int priority) {
  return fill(engine, kWaitingGangs * kGangSize, kGangSize, [&](PodBuilder& pod, int gang) {
    in_queue(pod, gang);
    pod.gang(absl::StrCat("waiting-", gang), kGangSize).rank(priority).with_shape([&](Shape& shape) {
      shape.requests.set(kCpu, 190'100 + 10 * (gang % kShapes));
    });
  });
}

struct Setting {
  const char* name;
  bool declares_queues = false;
  int priority = 0;  // Of the waiting gangs.
};

void print_backlog(const Setting& setting) {
  const std::unique_ptr<Engine> engine = loaded_engine(kNodes, setting.declares_queues ? 1 : 0);
  const Variation in_queue = [&](PodBuilder& pod, int) {
    if (!setting.declares_queues) pod.queue("");
  };
  if (setting.priority > 0)
    engine->apply(Set<BudgetInfo>{{.ns = Name("default"), .name = Name("spent"), .selector = Selector()}});
  run_pods(*engine, in_queue);
  std::vector<PodRef> running;
  for (const auto& [uid, pod] : engine->cluster().pods()) {
    if (!pod->bound_node.empty()) running.push_back(pod->ref);
  }
  std::ranges::sort(running, {}, &PodRef::uid);
  const Run first_turns = add_waiting_gangs(*engine, in_queue, setting.priority);
  absl::PrintF("%d pods running and %d waiting, %s. Their first turns took %.1f s and placed %d\n",
               running.size(), engine->pending().asleep, setting.name, first_turns.seconds,
               first_turns.placed);

  absl::Time now = absl::UnixEpoch();
  std::vector<double> pauses;
  // Returns the seconds that the change took, after the cycles that fell due before it.
  auto next_change = [&](Change change) {
    for (const absl::Time end = now + kBetweenChanges; now < end;) {
      now = std::clamp(engine->due(), now, end);
      const double began = cpu_seconds();
      if (engine->due() > now) continue;
      settle(*engine, now);
      pauses.push_back(cpu_seconds() - began);
    }
    const double began = cpu_seconds();
    engine->apply(std::move(change));
    settle(*engine, now);
    return cpu_seconds() - began;
  };

  std::vector<double> arrivals;
  std::vector<double> endings;
  const double began = cpu_seconds();
  for (int i = 0; i < kSamples; ++i) {
    PodBuilder small = member_of_gang(i % kShapes * kShapes + 2);
    in_queue(small, i);
    const PodInfo newcomer = copies_of(small.gang("", 0), 1).front();
    const double arrival = next_change(Set<PodInfo>{newcomer});
    if (engine->cluster().find_pod(newcomer.ref.uid)->node != nullptr) arrivals.push_back(arrival);
    endings.push_back(next_change(Remove<PodInfo>{{.ref = running[i * running.size() / kSamples]}}));
  }
  const double share = (cpu_seconds() - began) / absl::ToDoubleSeconds(now - absl::UnixEpoch());
  print_delays(absl::StrCat("a new pod (", arrivals.size(), " placed)"), arrivals);
  print_delays("a pod's end", endings);
  print_delays(absl::StrCat("searches between (", pauses.size(), " times)"), pauses);
  absl::PrintF("%-36s %.1f%% of a core\n", "all of it", 100 * share);
  std::fflush(stdout);
}

}  // namespace

void print_backlog_rows() {
  print_backlog({"in one queue"});
  print_backlog({.name = "in queues that hover at their shares", .declares_queues = true});
  print_backlog({.name = "above pods that a spent budget protects", .priority = 10});
}

}  // namespace muster::testing
