// Stands between muster and the API server on loopback, and delays, stalls and cuts connections.
#pragma once

#include <atomic>
#include <chrono>
#include <random>
#include <thread>

#include <absl/strings/str_replace.h>

#include "test/launcher/control_plane.h"
#include "test/launcher/scripted_server.h"

namespace muster::launcher {

class RoughProxy {
 public:
  explicit RoughProxy(const ControlPlane& cluster)
      : server_([this, port = cluster.port()](const test::ScriptedServer::Peer& peer) { relay(peer, port); }),
        kubeconfig_(cluster.folder().write(
            "proxied.kubeconfig",
            absl::StrReplaceAll(
                read_file(cluster.kubeconfig()),
                {{cluster.url(), absl::StrReplaceAll(server_.url(), {{"http:", "https:"}})}}))) {}

  const std::filesystem::path& kubeconfig() const { return kubeconfig_; }
  // Drops what it holds of all connections so far. A dead leader's Binding that lands after the next has
  // listed the pods is beyond the guarantees, and without an election the next starts at once.
  void forget_clients() { ++generation_; }

  std::atomic<bool> rough = true;
  std::atomic<int> cuts = 0;
  std::atomic<int> stalls = 0;

 private:
  void relay(const test::ScriptedServer::Peer& peer, int port) {
    std::minstd_rand random(std::hash<std::string>()(std::to_string(peer.number)));
    peer.tunnel_to(port, [&, generation = generation_.load()] {
      const int roll = rough ? static_cast<int>(random() % 200) : -1;
      if (roll == 0) {
        ++cuts;
        return false;
      }
      if (roll == 1) ++stalls;
      if (roll > 0) std::this_thread::sleep_for(std::chrono::milliseconds(roll == 1 ? 1000 : roll / 10));
      return generation == generation_;
    });
  }

  std::atomic<int> generation_ = 0;
  test::ScriptedServer server_;
  std::filesystem::path kubeconfig_;
};

}  // namespace muster::launcher
