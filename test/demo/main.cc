// `make demo` and `make cluster`: muster schedules two teams' gangs on a real control plane.

#include <algorithm>
#include <cstdio>
#include <format>
#include <map>
#include <print>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <absl/log/initialize.h>
#include <absl/strings/str_join.h>

#include "test/launcher/control_plane.h"
#include "test/launcher/objects.h"
#include "test/launcher/scheduler.h"

namespace muster::launcher {
namespace {

constexpr const char* kUsage = R"(usage: muster-demo [--stay]

Starts etcd and kube-apiserver on loopback, runs muster on a small GPU fleet, and shows where each
gang went or why it waits. With --stay, everything keeps running until Ctrl-C.
)";

constexpr struct Pool {
  const char* model;
  int nodes;
  int gpus_each;
} kFleet[] = {{"h100", 4, 8}, {"a100", 2, 4}, {"l4", 2, 2}};

constexpr struct Team {
  const char* queue;
  int quota;
  int limit;
  int weight;
} kTeams[] = {{"research", 16, 24, 2}, {"product", 12, 32, 1}};

constexpr struct Job {
  const char* gang;
  const char* queue;
  int members;
  int gpus_each;
  const char* model;
} kJobs[] = {
    {"pretrain", "research", 2, 8, "h100"},  //
    {"finetune", "research", 4, 2, "a100"},  //
    {"ranker", "product", 4, 2, "h100"},     //
    {"embed", "product", 2, 1, "l4"},        //
    {"sweep", "research", 2, 1, "l4"},       // There is room, but its queue is at its limit.
    {"distill", "product", 2, 8, "h100"},    // There is room for only one member.
};

void register_fleet(Client& api) {
  std::vector<std::string> summary;
  for (const Pool& pool : kFleet) {
    api.create_all(
        nodes(pool.nodes, {.name = pool.model, .gpus = pool.gpus_each, .labels = {{"gpu", pool.model}}}));
    summary.push_back(std::format("{} {} nodes with {} GPUs each", pool.nodes, pool.model, pool.gpus_each));
  }
  std::println("Fleet:  {}", absl::StrJoin(summary, ", "));
}

std::filesystem::path write_config(const ScratchFolder& folder) {
  std::vector<std::string> documents;
  std::vector<std::string> summary;
  for (const Team& team : kTeams) {
    documents.push_back(std::format(R"(apiVersion: muster.scheduler/v1
kind: Queue
metadata: {{name: {}}}
spec:
  quota: {{nvidia.com/gpu: {}}}
  limit: {{nvidia.com/gpu: {}}}
  weight: {}
)",
                                    team.queue, team.quota, team.limit, team.weight));
    summary.push_back(std::format("{} (quota {} GPUs, limit {}, weight {})", team.queue, team.quota,
                                  team.limit, team.weight));
  }
  std::println("Queues: {}", absl::StrJoin(summary, ", "));
  return folder.write("muster.yaml", absl::StrJoin(documents, "---\n"));
}

PodStates members_of(Client& api, const Job& job) { return find_pods(api, std::format("{}-", job.gang)); }

// Every member runs, or every member says why the complete gang waits.
bool has_settled(const PodStates& members) {
  const auto runs = [](const PodState& pod) { return pod.phase == "Running"; };
  const auto waits = [](const PodState& pod) {
    return !pod.reason.empty() && pod.reason != "WaitingForMembers";
  };
  return std::ranges::all_of(members.all, runs) || std::ranges::all_of(members.all, waits);
}

// Waits for the outcome, so that every run tells the same story.
void submit(Client& api, Scheduler& muster, const Job& job) {
  api.create_all(gang(
      job.members, {.name = job.gang,
                    .gpus = job.gpus_each,
                    .cpu = "4",
                    .memory = "16Gi",
                    .queue = job.queue,
                    .extra = std::format(R"({{"spec": {{"nodeSelector": {{"gpu": "{}"}}}}}})", job.model)}));
  if (!eventually([&] { return muster.process().exit_code() || has_settled(members_of(api, job)); }) ||
      muster.process().exit_code()) {
    throw std::runtime_error(std::format("gang {} did not settle:\n{}\nmuster's log:\n{}", job.gang,
                                         members_of(api, job).describe(), muster.process().log_tail()));
  }
}

std::string placement_of(const PodStates& members) {
  std::map<std::string, int> pods_on;
  for (const PodState& pod : members.all) {
    if (!pod.node.empty()) ++pods_on[pod.node];
  }
  std::vector<std::string> parts;
  parts.reserve(pods_on.size());
  for (const auto& [node, count] : pods_on) {
    parts.push_back(count == 1 ? node : std::format("{} ({} pods)", node, count));
  }
  return absl::StrJoin(parts, ", ");
}

// Prints what the API server holds. Throws if that shows muster to have failed.
void report(Client& api) {
  constexpr std::string_view kRow = "{:<10}{:<10}{:<17}{:<7}{}";
  std::println();
  std::println(kRow, "GANG", "QUEUE", "PODS x GPUS", "BOUND", "NODES, OR WHY IT WAITS");
  std::string messages;
  int started = 0;
  int split = 0;
  for (const Job& job : kJobs) {
    const PodStates members = members_of(api, job);
    const PodState& first = members.all.at(0);
    std::println(kRow, job.gang, job.queue, std::format("{} x {} {}", job.members, job.gpus_each, job.model),
                 std::format("{}/{}", members.bound(), members.all.size()),
                 members.bound() > 0 ? placement_of(members) : first.reason);
    if (members.bound() == 0) messages += std::format("{}: {}\n", first.name, first.message);
    started += members.waiting() == 0;
    split += members.bound() > 0 && members.waiting() > 0;
  }
  std::print("\nWhat the waiting pods' PodScheduled conditions say:\n{}", messages);
  if (split > 0) throw std::runtime_error("a gang is only partly bound");
  if (started == 0) throw std::runtime_error("no gang started");
}

void stay(const ControlPlane& cluster, Scheduler& muster, const std::filesystem::path& config) {
  std::print(R"(
The cluster and muster run until Ctrl-C. In another terminal:

  export KUBECONFIG={}
  export MUSTER_URL={}
  {} get pods -o wide
  {} queues

Status page, with a self-signed certificate: {}/status
Config, reloaded when you save it: {}
Log: {}
)",
             cluster.kubeconfig().string(), muster.url(), tool("kubectl"), muster_program().string(),
             muster.url(), config.string(), muster.process().log_file().string());
  try {
    while (!eventually([&] { return muster.process().exit_code().has_value(); })) {
    }
  } catch (const Interrupted&) {
    return;
  }
  throw std::runtime_error("muster exited:\n" + muster.process().log_tail());
}

void run_demo(bool keep_running) {
  std::println("Starting etcd and kube-apiserver on loopback...");
  ControlPlane cluster;
  register_fleet(cluster.api());
  const std::filesystem::path config = write_config(cluster.folder());
  Scheduler muster(cluster, {.config = config, .flags = {"--authorization-always-allow-paths=/status"}});
  for (const Job& job : kJobs) submit(cluster.api(), muster, job);
  report(cluster.api());
  if (keep_running) stay(cluster, muster, config);
}

}  // namespace
}  // namespace muster::launcher

int main(int argc, char** argv) {
  using namespace muster::launcher;
  const std::string_view flag = argc == 2 ? argv[1] : "";
  if (argc > 1 && flag != "--stay") {
    const bool asked = flag == "--help" || flag == "-h";
    std::fputs(kUsage, asked ? stdout : stderr);
    return asked ? 0 : 2;
  }
  absl::InitializeLog();                     // From here on, only errors reach the terminal.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // A script may be waiting for the kubeconfig's path.
  throw_when_interrupted();
  try {
    run_demo(flag == "--stay");
    return 0;
  } catch (const Interrupted& interrupted) {
    return 128 + interrupted.signal;
  } catch (const std::exception& error) {
    std::println(stderr, "muster-demo: {}", error.what());
    return 1;
  }
}
