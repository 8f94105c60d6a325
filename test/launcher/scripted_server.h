// A plain HTTP peer that does what a test tells it to.
#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <string_view>
#include <thread>

namespace muster::test {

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
    // Copies bytes both ways between the client and a loopback port, until either closes or `passes`, which
    // is asked before each piece, says no.
    void tunnel_to(int port, const std::function<bool()>& passes = [] { return true; }) const;
  };

  explicit ScriptedServer(std::function<void(const Peer&)> script);
  // Listens on a Unix socket instead.
  ScriptedServer(const std::string& path, std::function<void(const Peer&)> script);
  ~ScriptedServer();

  std::string url() const;
  int connections() const { return connections_; }

 private:
  void accept_all(std::function<void(const Peer&)> script);

  int listener_;
  int port_ = 0;
  std::atomic<int> connections_ = 0;
  std::thread acceptor_;
};

}  // namespace muster::test
