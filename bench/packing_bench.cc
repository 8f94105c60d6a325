// How much of a cluster's GPUs `muster simulate` allocates, by default and with BinPack: on Alibaba's openb
// traces by the protocol of Weng et al., and in replays near saturation. docs/gpu-packing.md has the method.

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <random>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "bench/packing_trace.h"

namespace muster::packing {
namespace {

constexpr std::array kTraces = {"default", "gpushare100", "multigpu50", "gpuspec33", "cpu250"};
constexpr std::array kStrategies = {"", "BinPack"};
constexpr double kMostDemand = 1.3;
constexpr double kMeanSeconds = 3600;
constexpr double kOfferedLoad = 0.93;

// The standard's distributions differ between libraries, and its engines do not.
class Dice {
 public:
  explicit Dice(int seed) : engine_(seed) {}

  size_t below(size_t bound) { return engine_() % bound; }
  const auto& pick(const auto& list) { return list[below(list.size())]; }
  double exponential(double mean) {
    return -mean * std::log((static_cast<double>(below(1U << 30)) + 0.5) / (1U << 30));
  }

 private:
  std::mt19937_64 engine_;
};

Trace shuffled_to_overflow(const std::vector<TraceNode>& nodes, std::vector<TracePod> pods, Dice dice) {
  for (size_t i = pods.size(); i > 1; --i) std::swap(pods[i - 1], pods[dice.below(i)]);
  Trace trace{nodes};
  auto left = static_cast<int64_t>(kMostDemand * static_cast<double>(trace.capacity()));
  for (size_t i = 0;; ++i) {
    const TracePod& pod = i < pods.size() ? pods[i] : dice.pick(pods);
    left -= pod.demand();
    if (left < 0) return trace;
    trace.jobs.push_back({pod});
  }
}

// The percentages allocated once 100% of capacity has arrived, and at the end.
std::array<double, 2> allocation_of(const Trace& trace, const std::vector<Seating>& seatings) {
  const int64_t capacity = trace.capacity();
  size_t arrivals = 0;
  for (int64_t demand = 0; demand < capacity && arrivals < trace.jobs.size();)
    demand += trace.jobs[arrivals++].demand();
  std::array<double, 2> allocated{};
  for (const Seating& seating : seatings) {
    const double percent =
        100 * static_cast<double>(trace.jobs[seating.job].demand()) / static_cast<double>(capacity);
    if (seating.job < arrivals) allocated[0] += percent;
    allocated[1] += percent;
  }
  return allocated;
}

// Gives the jobs random run times, and random arrivals that offer kOfferedLoad of the GPUs.
Trace timed(Trace trace, Dice& dice) {
  double work = 0;
  for (Job& job : trace.jobs) {
    job.lasts = 1 + std::llround(dice.exponential(kMeanSeconds));
    work += static_cast<double>(job.demand() * job.lasts);
  }
  const double gap =
      work / (kOfferedLoad * static_cast<double>(trace.capacity())) / static_cast<double>(trace.jobs.size());
  double now = 0;
  for (Job& job : trace.jobs) job.arrives = std::llround(now += dice.exponential(gap));
  return trace;
}

Trace leaving_pods(const std::vector<TraceNode>& nodes, const std::vector<TracePod>& pods, Dice dice) {
  Trace trace;
  for (size_t i = 0; i < nodes.size(); i += 10) trace.nodes.push_back(nodes[i]);
  while (trace.jobs.size() < 8000) trace.jobs.push_back({dice.pick(pods)});
  return timed(std::move(trace), dice);
}

Trace whole_gpu_gangs(const std::vector<TraceNode>& kinds, const std::vector<int64_t>& cores_per_gpu,
                      Dice dice) {
  constexpr std::array<int64_t, 10> kGpus = {1, 1, 1, 1, 1, 2, 2, 4, 8, 8};
  Trace trace;
  for (size_t i = 0; i < 64; ++i) trace.nodes.push_back(kinds[i % kinds.size()]);
  while (trace.jobs.size() < 3000) {
    const int64_t gpus = dice.pick(kGpus);
    const int64_t cores = std::min<int64_t>(gpus * dice.pick(cores_per_gpu), 90);
    trace.jobs.push_back(
        {{1000 * cores, 4096 * cores, gpus, kThousandths}, 1 << dice.below(gpus == 8 ? 4 : 2)});
  }
  return timed(std::move(trace), dice);
}

// The percentage allocated until the last arrival, and the mean minutes that large jobs and all jobs waited.
// Jobs that no node could ever take are left out.
std::array<double, 3> service_of(const Trace& trace, const std::vector<Seating>& seatings,
                                 int64_t large_gpus) {
  const std::vector<int64_t> starts = start_times(trace, seatings);
  const int64_t end = trace.jobs.back().arrives;
  double work = 0;
  std::array<double, 2> minutes{};
  std::array<double, 2> jobs{};
  for (size_t i = 0; i < starts.size(); ++i) {
    if (starts[i] < 0) continue;
    const Job& job = trace.jobs[i];
    work += static_cast<double>(job.demand() * std::clamp<int64_t>(end - starts[i], 0, job.lasts));
    for (size_t group = job.demand() >= large_gpus * kThousandths ? 0 : 1; group < 2; ++group) {
      minutes.at(group) += static_cast<double>(starts[i] - job.arrives) / 60;
      ++jobs.at(group);
    }
  }
  return {100 * work / static_cast<double>(trace.capacity() * end), minutes[0] / std::max(jobs[0], 1.0),
          minutes[1] / std::max(jobs[1], 1.0)};
}

struct Benchmark {
  using MakeTrace = std::function<Trace(Dice)>;

  // The means of `measure` over the seeds, for each strategy.
  void print_row(std::string_view name, Simulator::Mode mode, const MakeTrace& make, auto measure) const {
    absl::PrintF("%-28s", name);
    for (const char* strategy : kStrategies) {
      decltype(measure(Trace(), {})) sums{};
      for (int seed = first_seed; seed < first_seed + seeds; ++seed) {
        const Trace trace = make(Dice(seed));
        std::ranges::transform(sums, measure(trace, simulator.run(trace, mode, strategy)), sums.begin(),
                               std::plus());
      }
      absl::PrintF("  ");
      for (const double sum : sums) absl::PrintF(" %8.2f", sum / seeds);
    }
    absl::PrintF("\n");
    std::fflush(stdout);
  }

  void print_replay(std::string_view name, int64_t large_gpus, const MakeTrace& make) const {
    print_row(name, Simulator::Mode::kReplay, make,
              [&](const Trace& trace, const std::vector<Seating>& seatings) {
                return service_of(trace, seatings, large_gpus);
              });
  }

  void run(const std::string& folder) const {
    const std::vector<TraceNode> nodes = read_nodes(folder + "/openb_node_list_gpu_node.csv");
    std::array<std::vector<TracePod>, kTraces.size()> pods;
    std::ranges::transform(kTraces, pods.begin(), [&](const char* name) {
      return read_pods(absl::StrCat(folder, "/openb_pod_list_", name, ".csv"));
    });

    absl::PrintF(
        "Percent of GPUs allocated once 100%% and 130%% of capacity has arrived; the mean of %d seeds\n\n",
        seeds);
    absl::PrintF("%48s%20s\n%-28s%11s%9s%11s%9s\n", "default", "BinPack", "trace", "100%", "130%", "100%",
                 "130%");
    for (size_t i = 0; i < kTraces.size(); ++i) {
      print_row(
          kTraces.at(i), Simulator::Mode::kFill,
          [&](Dice dice) { return shuffled_to_overflow(nodes, pods.at(i), dice); }, allocation_of);
    }

    absl::PrintF(
        "\nReplays: percent of GPUs allocated, and the mean wait in minutes of large jobs and of all\n\n");
    absl::PrintF("%57s%29s\n%-28s%11s%9s%9s%11s%9s%9s\n", "default", "BinPack", "workload", "GPUs", "large",
                 "all", "GPUs", "large", "all");
    for (size_t i = 0; i < kTraces.size(); ++i) {
      print_replay(absl::StrCat(kTraces.at(i), ", pods leave"), 8,
                   [&](Dice dice) { return leaving_pods(nodes, pods.at(i), dice); });
    }
    const TraceNode eight{96'000, 786'432, 8};
    const TraceNode four{64'000, 262'144, 4};
    print_replay("gangs, even cpu", 16, [&](Dice dice) { return whole_gpu_gangs({eight}, {8}, dice); });
    print_replay("gangs, varied cpu", 16,
                 [&](Dice dice) { return whole_gpu_gangs({eight}, {4, 8, 11, 16}, dice); });
    print_replay("gangs, two sizes of node", 16,
                 [&](Dice dice) { return whole_gpu_gangs({four, eight, eight}, {4, 8, 11, 16}, dice); });
  }

  Simulator simulator;
  int seeds;
  int first_seed;
};

}  // namespace
}  // namespace muster::packing

int main(int argc, char** argv) {
  using namespace muster::packing;
  constexpr int kMostSeed = 1'000'000;
  auto read_seed = [](const char* text, int& number) {
    return absl::SimpleAtoi(text, &number) && number > 0 && number <= kMostSeed;
  };
  int seeds = 0;
  int first_seed = 0;
  if (argc != 5 || !read_seed(argv[3], seeds) || !read_seed(argv[4], first_seed)) {
    absl::FPrintF(stderr, "usage: muster-bench-packing PATH_OF_MUSTER FOLDER_OF_TRACES SEEDS FIRST_SEED\n");
    return 2;
  }
  try {
    Benchmark{Simulator(argv[1]), seeds, first_seed}.run(argv[2]);
  } catch (const std::exception& error) {
    absl::FPrintF(stderr, "%s\n", error.what());
    return 1;
  }
}
