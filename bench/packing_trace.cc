#include "bench/packing_trace.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <stdexcept>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "scheduler/simulate/csv.h"

namespace muster::packing {
namespace {

void read_rows(const std::string& path, const simulate::CsvReader::Columns& required,
               const simulate::CsvReader::Columns& optional, auto visit) {
  constexpr int64_t kMaxAmount = 1'000'000'000;
  const absl::StatusOr<simulate::File> file = simulate::load_file(path, simulate::kMaxCsvBytes);
  if (!file.ok()) throw std::runtime_error(std::string(file.status().message()));
  simulate::CsvReader csv(*file, required, optional);
  while (csv.next())
    visit(csv, [&](std::string_view column) { return csv.number(column, 0, kMaxAmount).value_or(0); });
  if (!csv.status().ok()) throw std::runtime_error(std::string(csv.status().message()));
}

// Names are padded, so that their order is the file's.
std::string nodes_csv(const Trace& trace) {
  std::string text = "sn,cpu_milli,memory_mib,gpu,model\n";
  for (const auto& [i, node] : trace.nodes | std::views::enumerate)
    absl::StrAppend(&text, "n", absl::Dec(i, absl::kZeroPad6), ",", node.cpu, ",", node.memory, ",",
                    node.gpus, ",", node.model, "\n");
  return text;
}

std::string pods_csv(const Trace& trace) {
  std::string text =
      "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,gang,creation_time,deletion_time\n";
  for (const auto& [i, job] : trace.jobs | std::views::enumerate) {
    const TracePod& pod = job.pod;
    for (int member = 0; member < job.members; ++member) {
      absl::StrAppend(&text, "j", i, "-", member, ",", pod.cpu, ",", pod.memory, ",", pod.gpus, ",",
                      pod.thousandths, ",", pod.models, ",", job.members > 1 ? absl::StrCat("j", i) : "", ",",
                      job.arrives, ",", job.arrives + job.lasts, "\n");
    }
  }
  return text;
}

// What is in use on one node.
class Occupancy {
 public:
  void add(const TracePod& pod, const std::vector<int>& devices, int sign) {
    cpu_ += sign * pod.cpu;
    memory_ += sign * pod.memory;
    if (devices.empty()) whole_ += sign * pod.gpus;
    for (const int device : devices) {
      shared_[device] += sign * pod.thousandths;
      if (shared_[device] == 0) shared_.erase(device);
    }
  }

  bool exceeds(const TraceNode& node) const {
    return cpu_ > node.cpu || memory_ > node.memory || whole_ + std::ssize(shared_) > node.gpus ||
           std::ranges::any_of(shared_, [](const auto& device) { return device.second > kThousandths; });
  }

 private:
  int64_t cpu_ = 0;
  int64_t memory_ = 0;
  int64_t whole_ = 0;
  std::map<int, int64_t> shared_;
};

}  // namespace

int64_t Trace::capacity() const {
  return kThousandths *
         std::ranges::fold_left(nodes | std::views::transform(&TraceNode::gpus), int64_t{0}, std::plus());
}

std::vector<TraceNode> read_nodes(const std::string& path) {
  std::vector<TraceNode> nodes;
  read_rows(path, {"cpu_milli", "memory_mib", "gpu"}, {"model"}, [&](simulate::CsvReader& csv, auto number) {
    nodes.emplace_back(number("cpu_milli"), number("memory_mib"), number("gpu"), csv.text("model"));
  });
  if (std::ranges::none_of(nodes, &TraceNode::gpus)) throw std::runtime_error(path + ": no node has a GPU");
  return nodes;
}

std::vector<TracePod> read_pods(const std::string& path) {
  std::vector<TracePod> pods;
  read_rows(path, {"cpu_milli", "memory_mib", "num_gpu", "gpu_milli"}, {"gpu_spec"},
            [&](simulate::CsvReader& csv, auto number) {
              pods.emplace_back(number("cpu_milli"), number("memory_mib"), number("num_gpu"),
                                number("gpu_milli"), csv.text("gpu_spec"));
            });
  if (std::ranges::none_of(pods, &TracePod::demand))
    throw std::runtime_error(path + ": no pod asks for a GPU");
  return pods;
}

std::vector<Seating> Simulator::run(const Trace& trace, Mode mode, const std::string& strategy) const {
  auto flag = [&](std::string_view name, std::string_view text) {
    return absl::StrCat("--", name, "=", folder_.write(name, text).string());
  };
  launcher::Command command = {program_, "simulate", "--output=json", flag("nodes", nodes_csv(trace)),
                               flag("pods", pods_csv(trace))};
  if (mode == Mode::kFill) command.emplace_back("--fill");
  if (!strategy.empty()) {
    command.push_back(flag("config", absl::StrCat("apiVersion: muster.scheduler/v1\nkind: SchedulerConfig\n"
                                                  "spec: {plugins: {GpuPacking: {strategy: ",
                                                  strategy, "}}}\n")));
  }
  const std::string output = folder_.run(command);

  // Each placement has a line of its own, whose numbers are the job, the member, the node and the devices.
  std::vector<Seating> seatings;
  for (const std::string_view line : absl::StrSplit(output, '\n')) {
    if (!line.contains(R"("node":)")) continue;
    std::vector<int> numbers;
    for (const auto run : line | std::views::chunk_by([](char a, char b) {
                            return absl::ascii_isdigit(a) == absl::ascii_isdigit(b);
                          })) {
      if (absl::ascii_isdigit(run.front())) numbers.push_back(std::stoi(std::string(run.begin(), run.end())));
    }
    Seating& seating = seatings.emplace_back(numbers.at(0), numbers.at(2));
    seating.devices.assign(numbers.begin() + 3, numbers.end());
  }
  return seatings;
}

std::vector<int64_t> start_times(const Trace& trace, const std::vector<Seating>& seatings) {
  std::vector<int64_t> starts(trace.jobs.size(), -1);
  std::vector<Occupancy> used(trace.nodes.size());
  std::multimap<int64_t, const Seating*> endings;
  auto count = [&](const Seating& seating, int sign) {
    used[seating.node].add(trace.jobs[seating.job].pod, seating.devices, sign);
  };
  int64_t now = 0;
  for (const auto gang :
       seatings | std::views::chunk_by([](const Seating& a, const Seating& b) { return a.job == b.job; })) {
    const Job& job = trace.jobs[gang.front().job];
    now = std::max(now, job.arrives);
    for (const Seating& seating : gang) count(seating, 1);
    while (std::ranges::any_of(gang,
                               [&](const Seating& s) { return used[s.node].exceeds(trace.nodes[s.node]); })) {
      if (endings.empty()) throw std::runtime_error("the replay overfilled a node");
      const auto ended = endings.extract(endings.begin());
      now = std::max(now, ended.key());
      count(*ended.mapped(), -1);
    }
    starts[gang.front().job] = now;
    for (const Seating& seating : gang) endings.emplace(now + job.lasts, &seating);
  }
  return starts;
}

}  // namespace muster::packing
