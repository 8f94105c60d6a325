#include "test/launcher/wait.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <thread>

namespace muster::launcher {
namespace {

std::atomic<int> received_signal = 0;

}  // namespace

bool eventually(const std::function<bool()>& condition, std::chrono::milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  // Quick conditions are seen quickly, and slow ones do not load the API server.
  for (std::chrono::milliseconds pause(5);; pause = std::min(2 * pause, std::chrono::milliseconds(100))) {
    if (received_signal != 0) throw Interrupted{received_signal};
    if (condition()) return true;
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(pause);
  }
}

void throw_when_interrupted() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    std::signal(signal, [](int received) { received_signal = received; });
  }
}

}  // namespace muster::launcher
