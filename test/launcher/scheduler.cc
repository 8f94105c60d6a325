#include "test/launcher/scheduler.h"

#include <cstdlib>
#include <format>
#include <stdexcept>

#include "test/paths/paths.h"

namespace muster::launcher {

std::filesystem::path muster_program() {
  const char* other = std::getenv("MUSTER_TEST_PROGRAM");
  return other != nullptr ? other : in_build("muster");
}

Scheduler::Scheduler(ControlPlane& cluster, const SchedulerOptions& options) : admin_token_(cluster.token()) {
  const std::string kubeconfig =
      options.kubeconfig.empty() ? cluster.kubeconfig(options.user) : options.kubeconfig;
  Command command = {muster_program(), "--kubeconfig=" + kubeconfig,
                     std::format("--leader-elect={}", options.leader_elect), "--bind-address=127.0.0.1",
                     std::format("--secure-port={}", port_)};
  if (!options.config.empty()) command.push_back("--config=" + options.config.string());
  command.append_range(options.flags);
  process_ = cluster.spawn("muster", command);
  if (options.wait_until_ready) wait_until_ready();
}

std::string Scheduler::url() const { return std::format("https://127.0.0.1:{}", port_); }

kube::Response Scheduler::get(const std::string& path) const {
  return get(path, path.starts_with("/metrics") ? admin_token_ : "");
}

kube::Response Scheduler::get(const std::string& path, const std::string& token) const {
  // muster signs its own certificate, so there is nothing to verify it against.
  Client client({.server = url(), .insecure_skip_tls_verify = true, .token = token});
  return client.send({.path = path, .timeout = absl::Seconds(10)}).value_or(kube::Response{});
}

void Scheduler::wait_until_ready() {
  const auto is_ready = [this] {
    if (const auto code = process_->exit_code()) {
      throw std::runtime_error(std::format("muster exited with code {}:\n{}", *code, process_->log_tail()));
    }
    return get("/readyz").ok();
  };
  if (!eventually(is_ready))
    throw std::runtime_error("muster did not become ready:\n" + process_->log_tail());
}

}  // namespace muster::launcher
