// Measures how the CPU time of `muster simulate -f` grows with the cluster. It runs the real program, so
// the time includes reading the file and writing the result.

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>

#include <absl/strings/str_format.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace {

constexpr std::array kClusterSizes = {500, 5000};
constexpr int kPodsPerNode = 16;
constexpr int kSimulations = 5;

struct Close {
  void operator()(FILE* file) const { std::fclose(file); }
};
using TemporaryFile = std::unique_ptr<FILE, Close>;

// All pods wait, in 10 namespaces and 12 shapes, and together they take every GPU.
void write_cluster(FILE* file, int nodes) {
  for (int i = 0; i < nodes; ++i) {
    absl::FPrintF(
        file,
        R"({"apiVersion":"v1","kind":"Node","metadata":{"name":"n%d","labels":{"kubernetes.io/hostname":"n%d"}},)"
        R"("status":{"allocatable":{"cpu":"128","memory":"1Ti","nvidia.com/gpu":"8","pods":"110"}}})"
        "\n",
        i, i);
  }
  for (int i = 0; i < nodes * kPodsPerNode; ++i) {
    absl::FPrintF(file,
                  R"({"apiVersion":"v1","kind":"Pod","metadata":{"name":"p%d","namespace":"team%d"},)"
                  R"("spec":{"schedulerName":"muster","containers":[{"name":"c","image":"x",)"
                  R"("resources":{"limits":{"cpu":"%d","memory":"%dGi"%s}}}]}})"
                  "\n",
                  i, i % 10, 1 + i % 4, 4 << (i % 3), i % 2 == 1 ? R"(,"nvidia.com/gpu":"1")" : "");
  }
  std::fflush(file);
}

struct Simulation {
  double cpu_seconds = 0;
  long peak_mib = 0;
  int placed = 0;
};

double seconds_of(const timeval& time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
}

// Each placement in the JSON has a line of its own.
int count_placements(FILE* output) {
  if (std::fseek(output, 0, SEEK_SET) != 0) return 0;
  int placed = 0;
  for (std::array<char, 4096> line{}; std::fgets(line.data(), line.size(), output) != nullptr;)
    placed += std::string_view(line.data()).contains(R"("node":)") ? 1 : 0;
  return placed;
}

std::optional<Simulation> simulate(const char* program, FILE* input) {
  const TemporaryFile output(std::tmpfile());
  if (!output) return std::nullopt;
  lseek(fileno(input), 0, SEEK_SET);
  const pid_t child = fork();
  if (child == 0) {
    dup2(fileno(input), STDIN_FILENO);
    dup2(fileno(output.get()), STDOUT_FILENO);
    execl(program, program, "simulate", "-f", "-", "--output=json", nullptr);
    _exit(127);
  }
  int status = 0;
  rusage usage{};
  if (child < 0 || wait4(child, &status, 0, &usage) != child || status != 0) return std::nullopt;
  return Simulation{seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime), usage.ru_maxrss >> 10,
                    count_placements(output.get())};
}

std::optional<Simulation> median_simulation(const char* program, int nodes) {
  const TemporaryFile input(std::tmpfile());
  if (!input) return std::nullopt;
  write_cluster(input.get(), nodes);
  std::array<Simulation, kSimulations> runs;
  for (Simulation& run : runs) {
    const std::optional<Simulation> result = simulate(program, input.get());
    if (!result) return std::nullopt;
    run = *result;
  }
  std::ranges::sort(runs, {}, &Simulation::cpu_seconds);
  return runs[kSimulations / 2];
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    absl::FPrintF(stderr, "usage: muster-bench-simulate PATH_OF_MUSTER\n");
    return 2;
  }
  absl::PrintF("muster simulate -f, with %d waiting pods for each node; the median of %d runs\n\n",
               kPodsPerNode, kSimulations);
  absl::PrintF("%6s %8s %8s %12s %9s %14s\n", "nodes", "pods", "placed", "CPU seconds", "peak MiB",
               "times the CPU");
  std::optional<double> smallest;
  for (const int nodes : kClusterSizes) {
    std::fflush(stdout);
    const std::optional<Simulation> median = median_simulation(argv[1], nodes);
    if (!median) {
      absl::FPrintF(stderr, "%s simulate failed\n", argv[1]);
      return 1;
    }
    if (!smallest) smallest = median->cpu_seconds;
    absl::PrintF("%6d %8d %8d %12.2f %9d %14.1f\n", nodes, nodes * kPodsPerNode, median->placed,
                 median->cpu_seconds, median->peak_mib, median->cpu_seconds / *smallest);
  }
}
