// Measures the time from a signal to the leader until the standby's first binding, at the default Lease
// settings, on the real control plane and while gangs arrive.

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <format>
#include <iostream>
#include <optional>
#include <stdexcept>
#include <thread>

#include <absl/log/initialize.h>

#include "test/launcher/control_plane.h"
#include "test/launcher/objects.h"
#include "test/launcher/scheduler.h"

namespace muster::launcher {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int kNodes = 200;
constexpr int kRunningPods = 1000;
constexpr int kRounds = 5;
constexpr auto kRetryPeriod = 2000ms;
constexpr auto kArrivalPeriod = 250ms;

void await(const char* what, const std::function<bool()>& condition) {
  if (!eventually(condition)) throw std::runtime_error(std::format("gave up waiting for {}", what));
}

class Replicas {
 public:
  Replicas() {
    api_.create_all(nodes(kNodes, {.name = "n", .gpus = 16}));
    std::vector<Json> running;
    running.reserve(kRunningPods);
    for (int i = 0; i < kRunningPods; ++i) {
      running.push_back(
          pod({.name = std::format("old-{}", i), .gpus = 1, .node = std::format("n-{}", i % kNodes)}));
    }
    api_.create_all(running);
    leader_ = start();
    await("a leader", [&] { return leader_->process().log().contains("Scheduling, with"); });
  }

  // The pause moves the signal through the periods of renewing and of looking at the Lease.
  double seconds_to_take_over(int signal, std::chrono::milliseconds pause) {
    std::unique_ptr<Scheduler> standby = start();
    const std::jthread load([this](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(kArrivalPeriod)) add_gang();
    });
    std::this_thread::sleep_for(kRetryPeriod + pause);
    const Clock::time_point signalled = Clock::now();
    leader_->process().signal(signal);
    leader_->process().wait();

    // Only the standby can bind this one.
    const std::string witness = add_gang() + "-0";
    await("a binding", [&] { return !api_.get(pod_path(witness))["spec"]["nodeName"].is_null(); });
    leader_ = std::move(standby);
    return std::chrono::duration<double>(Clock::now() - signalled).count();
  }

 private:
  std::unique_ptr<Scheduler> start() {
    return std::make_unique<Scheduler>(cluster_, SchedulerOptions{.leader_elect = true});
  }

  std::string add_gang() {
    const std::string name = std::format("gang{}", ++gangs_);
    api_.create_all(gang(2, {.name = name, .gpus = 1}));
    return name;
  }

  ControlPlane cluster_;
  Client& api_ = cluster_.api();
  std::unique_ptr<Scheduler> leader_;
  std::atomic<int> gangs_ = 0;
};

void measure() {
  Replicas replicas;
  std::cout << std::format("{} nodes, {} pods at first, a gang of 2 every {}; {} takeovers for each signal\n",
                           kNodes, kRunningPods, kArrivalPeriod, kRounds);
  for (const auto& [name, signal] : {std::pair("SIGTERM", SIGTERM), {"SIGKILL", SIGKILL}}) {
    std::array<double, kRounds> seconds{};
    for (int round = 0; round < kRounds; ++round)
      seconds[round] = replicas.seconds_to_take_over(signal, kRetryPeriod * round / kRounds);
    std::ranges::sort(seconds);
    std::cout << std::format("{}: least {:.2f} s, median {:.2f} s, most {:.2f} s\n", name, seconds.front(),
                             seconds[kRounds / 2], seconds.back())
              << std::flush;
  }
}

}  // namespace
}  // namespace muster::launcher

int main() {
  absl::InitializeLog();
  try {
    muster::launcher::measure();
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
