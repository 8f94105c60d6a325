// A real etcd and kube-apiserver on loopback, for the demo, the tests and the benchmarks. Like the
// rest of the launcher, it reports failure by throwing, and leaves no process or file behind.
//
//   ControlPlane cluster;
//   cluster.api().create_all(nodes(2, {.name = "a100", .gpus = 8}));
//   cluster.api().create_all(gang(2, {.name = "train", .gpus = 8}));
//   Scheduler muster(cluster, {});
//   CHECK(eventually([&] { return find_pods(cluster.api(), "train").bound() == 2; }));
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "test/launcher/authority.h"
#include "test/launcher/client.h"
#include "test/launcher/kubelets.h"
#include "test/launcher/process.h"
#include "test/launcher/wait.h"

namespace muster::launcher {

// The users that have a token.
inline constexpr const char* kAdmin = "admin";
inline constexpr const char* kKubeScheduler = "system:kube-scheduler";  // Has the built-in role.
inline constexpr const char* kNobody = "nobody";                        // Has no grant of its own.

struct ControlPlaneOptions {
  Command apiserver_flags;
  bool kubelets = true;
};

class ControlPlane {
 public:
  // Returns once the API server is ready.
  explicit ControlPlane(ControlPlaneOptions options = {});

  // Acts as kAdmin.
  Client& api() { return *api_; }

  std::uint16_t port() const { return port_; }
  std::string url() const;
  const std::string& token(const std::string& user = kAdmin) const { return tokens_.at(user); }
  std::filesystem::path kubeconfig(const std::string& user = kAdmin) const;
  kube::ConnectionSettings settings(const std::string& user = kAdmin) const;

  // It signed the API server's certificate, and the server accepts its client certificates.
  Authority& authority() { return authority_; }
  const ScratchFolder& folder() const { return folder_; }

  // Stopping is by SIGKILL. The server comes back on the same port, with the same objects.
  void stop_apiserver();
  void start_apiserver();
  void restart_apiserver();
  Process& apiserver() { return apiserver_.value(); }
  std::string etcd_url() const { return etcd_url_; }

  // Starts kube-controller-manager, without the controllers that would find the nodes dead.
  void start_controllers();

  // Starts another child, with a log of its own in the folder. Destroy it before this object.
  std::unique_ptr<Process> spawn(const std::string& name, const Command& command);

 private:
  void write_credentials();
  void start_etcd();
  Command apiserver_command() const;

  const ControlPlaneOptions options_;
  ScratchFolder folder_;
  Authority authority_;
  const KeyPair serving_ = authority_.issue_for_server();
  const KeyPair token_signer_ = authority_.issue_for_client("token-signer");
  const std::uint16_t port_ = free_port();
  std::string etcd_url_;
  std::map<std::string, std::string> tokens_;  // By user.
  int spawned_ = 0;

  std::optional<Process> etcd_;
  std::optional<Process> apiserver_;
  std::optional<Process> controllers_;
  std::optional<Client> api_;
  std::optional<Kubelets> kubelets_;
};

}  // namespace muster::launcher
