// What the API client's tests share: a captured log, a real transport, and a scripted HTTP peer.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <absl/log/log_sink.h>

#include "scheduler/kube/event_loop.h"
#include "scheduler/kube/kubeconfig.h"
#include "scheduler/kube/transport.h"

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

// Listens on loopback and runs `script` for each connection, on a thread of its own. The connection
// closes when the script returns. Destroy the clients first, so that the scripts end.
class ScriptedServer {
 public:
  struct Peer {
    int socket;
    int number;  // 0 for the first connection.

    // The next request, head and body. Empty once the client has closed the connection.
    std::string read_request() const;
    void write(std::string_view bytes) const;
    void reply(std::string_view body, int status = 200) const;
    // Copies bytes both ways between the client and a loopback port, until either closes.
    void tunnel_to(int port) const;
  };

  explicit ScriptedServer(std::function<void(const Peer&)> script);
  ~ScriptedServer();

  std::string url() const;
  int connections() const { return connections_; }

 private:
  int listener_;
  int port_ = 0;
  std::atomic<int> connections_ = 0;
  std::thread acceptor_;
};

}  // namespace muster::test
