// Keeps the token and the client certificate current: rereads their files, and reruns the exec plugin.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "scheduler/kube/event_loop.h"
#include "scheduler/kube/exec_plugin.h"
#include "scheduler/kube/kubeconfig.h"
#include "scheduler/kube/tls.h"

namespace muster::kube {

struct Credential {
  std::string token;
  TlsContext tls;  // The same pointer for as long as the client certificate is the same.

  bool operator==(const Credential&) const = default;
};

class Credentials {
 public:
  // `on_fetched` hears the outcome of each fetch().
  Credentials(EventLoop& loop, ConnectionSettings settings,
              std::function<void(const absl::StatusOr<Credential>&)> on_fetched);

  // Reads everything for the first time. Without it, there is no token and no TLS.
  absl::Status load();
  // Null if the exec plugin must run first.
  const Credential* current();
  // Runs the exec plugin off the loop, unless it is running already.
  void fetch();
  // The server answered 401 to `credential`.
  void reject(const Credential& credential);

 private:
  absl::Status read_token();
  absl::Status read_certificate();
  absl::Status use_token(std::string_view token);
  absl::Status use_certificate(const std::string& certificate, const std::string& key);
  void on_plugin_done(const absl::StatusOr<ExecCredential>& result);

  EventLoop& loop_;
  const ConnectionSettings settings_;
  std::function<void(const absl::StatusOr<Credential>&)> on_fetched_;

  Credential credential_;
  std::string certificate_and_key_;  // What credential_.tls presents.
  absl::Duration reread_at_ = absl::InfiniteDuration();

  bool uses_plugin_ = false;
  bool fetching_ = false;
  absl::Time expiry_ = absl::InfinitePast();
  absl::Duration next_run_at_;
  Handle pause_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();  // For a result posted as we are destroyed.
  std::jthread plugin_thread_;
};

}  // namespace muster::kube
