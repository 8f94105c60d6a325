// Whether muster's memory stays flat while pods with ever new names, labels and shapes come and go. The real
// program runs against a scripted API server, since a real one would take most of an hour.

#include <condition_variable>
#include <deque>
#include <format>
#include <iostream>
#include <mutex>
#include <set>

#include <absl/strings/str_split.h>

#include "test/launcher/scheduler.h"
#include "test/launcher/scripted_server.h"

namespace muster::launcher {
namespace {

using Peer = test::ScriptedServer::Peer;

constexpr int kChurnNodes = 100;
constexpr size_t kMostWaiting = 200;
constexpr size_t kMostRunning = 1000;
constexpr int kPodsOfJob = 4;
constexpr auto kWatchLasts = std::chrono::seconds(20);

// One job in ten fits nowhere, outranks the rest, and is deleted once it has been told why it waits.
bool is_stuck(int pod) { return pod / kPodsOfJob % 10 == 9; }

std::string churned_pod(int number, std::string_view node) {
  const int job = number / kPodsOfJob;
  return std::format(
      R"({{"metadata":{{"name":"pod-{0}","namespace":"team-{1}","uid":"uid-{0}","resourceVersion":"1",)"
      R"("labels":{{"muster.scheduler/gang":"job-{1}","key-{1}":"value-{0}"}},)"
      R"("annotations":{{"muster.scheduler/min-members":"{2}"}},)"
      R"("ownerReferences":[{{"apiVersion":"v1","kind":"Kind{1}","name":"job-{1}","uid":"of-{1}","controller":true}}]}},)"
      R"("spec":{{"schedulerName":"muster","nodeName":"{3}","priority":{4},"tolerations":[{{"key":"taint-{1}"}}],)"
      R"("topologySpreadConstraints":[{{"maxSkew":1,"topologyKey":"rack-{1}","whenUnsatisfiable":"ScheduleAnyway",)"
      R"("labelSelector":{{"matchLabels":{{"key-{1}":"value-{0}"}}}}}}],)"
      R"("containers":[{{"name":"main","image":"image-{1}","resources":{{"requests":{{"memory":"{5}","{6}":"1"}}}}}}]}}}})",
      number, job, kPodsOfJob, node, is_stuck(number) ? job : 0, 1'000'000 + job,
      is_stuck(number) ? std::format("example.com/device-{}", job) : "nvidia.com/gpu");
}

class ChurningServer {
 public:
  explicit ChurningServer(int pods) : total_(pods) {}

  void serve(const Peer& peer) {
    for (std::string request; !(request = peer.read_request()).empty();) {
      const std::string path =
          std::vector<std::string>(absl::StrSplit(request, absl::MaxSplits(' ', 2))).at(1);
      if (path.contains("watch=1")) return watch(peer, path.starts_with("/api/v1/pods"));
      if (path.contains("/pods/pod-")) {
        peer.reply(answer_for_pod(path, request));
      } else if (path.starts_with("/api/v1/nodes")) {
        peer.reply(list_of_nodes());
      } else {
        peer.reply(R"({"metadata":{"resourceVersion":"1"}})",
                   path.starts_with("/api/v1/namespaces") ? 404 : 200);
      }
    }
  }

  bool await_done(int pods) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, 5 * kPatience, [&] { return created_ - std::ssize(waiting_) >= pods; });
  }

 private:
  static std::string list_of_nodes() {
    std::string items;
    for (int i = 0; i < kChurnNodes; ++i) {
      items += std::format(R"({}{{"metadata":{{"name":"node-{}"}},"status":{{"allocatable":)"
                           R"({{"memory":"1Ti","nvidia.com/gpu":"16","pods":"110"}}}}}})",
                           i > 0 ? "," : "", i);
    }
    return std::format(R"({{"metadata":{{"resourceVersion":"1"}},"items":[{}]}})", items);
  }

  void watch(const Peer& peer, bool of_pods) {
    peer.write("HTTP/1.1 200 OK\r\n\r\n");
    if (!of_pods) {
      std::ignore = peer.read_request();  // Until the client gives up.
      return;
    }
    const auto end = std::chrono::steady_clock::now() + kWatchLasts;
    for (std::unique_lock lock(mutex_); std::chrono::steady_clock::now() < end;
         changed_.wait_until(lock, end)) {
      for (; waiting_.size() < kMostWaiting && created_ < total_; ++created_) {
        waiting_.insert(created_);
        announce("ADDED", created_, "");
      }
      peer.write(std::exchange(events_, {}));
    }
  }

  std::string answer_for_pod(const std::string& path, const std::string& request) {
    const int pod = std::stoi(path.substr(path.find("/pod-") + 5));
    const bool binds = path.contains("/binding") && !path.contains("dryRun");
    const std::scoped_lock lock(mutex_);
    if ((!binds && !is_stuck(pod)) || waiting_.erase(pod) == 0) return churned_pod(pod, "");
    if (binds) {
      const size_t node = request.find("node-");
      announce("MODIFIED", pod, request.substr(node, request.find('"', node) - node));
      running_.push_back(pod);
    } else {
      announce("DELETED", pod, "");
    }
    for (; running_.size() > kMostRunning; running_.pop_front()) announce("DELETED", running_.front(), "");
    changed_.notify_all();
    return churned_pod(pod, "");
  }

  void announce(std::string_view type, int pod, std::string_view node) {
    events_ += std::format("{{\"type\":\"{}\",\"object\":{}}}\n", type, churned_pod(pod, node));
  }

  const int total_;
  std::mutex mutex_;
  std::condition_variable changed_;
  int created_ = 0;
  std::set<int> waiting_;
  std::deque<int> running_;
  std::string events_;
};

void churn(int pods) {
  constexpr int kReadings = 10;
  const ScratchFolder folder;
  ChurningServer churner(pods);
  const test::ScriptedServer server(std::bind_front(&ChurningServer::serve, &churner));
  Process muster({muster_program(), "--master=" + server.url(), "--leader-elect=false", "--secure-port=0",
                  "--kubeconfig=" + folder.write("kubeconfig", "").string()},
                 folder.path() / "muster.log");
  for (int reading = 1; reading <= kReadings; ++reading) {
    const int done = pods / kReadings * reading;
    if (!churner.await_done(done)) throw std::runtime_error("muster has stalled\n" + muster.log_tail());
    const std::string status = read_file(std::format("/proc/{}/status", muster.pid()));
    std::cout << std::format("{:7} pods: {:.1f} MiB\n", done,
                             std::stod(status.substr(status.find("VmRSS:") + 6)) / 1024)
              << std::flush;
  }
}

}  // namespace
}  // namespace muster::launcher

int main(int argc, char** argv) try {
  muster::launcher::churn(argc > 1 ? std::stoi(argv[1]) : 200'000);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
