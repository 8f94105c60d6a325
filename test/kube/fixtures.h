// What the API client's tests share: a captured log and a real transport.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <absl/log/log_sink.h>

#include "scheduler/kube/event_loop.h"
#include "scheduler/kube/kubeconfig.h"
#include "scheduler/kube/transport.h"
#include "test/launcher/scripted_server.h"

namespace muster::test {

class CapturedLog final : private absl::LogSink {
 public:
  CapturedLog();
  ~CapturedLog() override;

  int lines_with(std::string_view text) const;

 private:
  void Send(const absl::LogEntry& entry) override;

  std::vector<std::string> lines_;
};

// The real transport, on a loop that runs only while the test waits.
struct LiveClient {
  explicit LiveClient(const kube::ConnectionSettings& settings);

  absl::StatusOr<kube::Response> send(kube::Request request);
  // False if `condition` does not come to hold within a minute.
  bool run_until(const std::function<bool()>& condition);
  void run_for(absl::Duration duration);

  kube::EventLoop loop;
  std::unique_ptr<kube::Transport> transport;
};

}  // namespace muster::test
