// The built muster program, running against a ControlPlane.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "test/launcher/control_plane.h"

namespace muster::launcher {

struct SchedulerOptions {
  std::filesystem::path config;  // For --config, if not empty.
  Command flags;
  std::string user = kAdmin;
  std::filesystem::path kubeconfig;  // In place of the user's, if not empty.
  bool leader_elect = false;
  bool wait_until_ready = true;
};

// The one beside the tests, unless MUSTER_TEST_PROGRAM names another.
std::filesystem::path muster_program();

// Destroying it is a SIGKILL.
class Scheduler {
 public:
  Scheduler(ControlPlane& cluster, const SchedulerOptions& options);

  Process& process() { return *process_; }
  std::uint16_t port() const { return port_; }
  std::string url() const;

  // Fetches one of its endpoints. The status is 0 if there was no answer. /metrics is sent the admin's
  // token, and the others none.
  kube::Response get(const std::string& path) const;
  // An empty token sends none.
  kube::Response get(const std::string& path, const std::string& token) const;

  // Waits for /readyz. Throws, with the log, if muster exits or takes too long.
  void wait_until_ready();

 private:
  const std::uint16_t port_ = free_port();
  const std::string admin_token_;
  std::unique_ptr<Process> process_;
};

}  // namespace muster::launcher
