// Runs a kubeconfig's exec plugin and reads the credential that it prints.
#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "scheduler/kube/kubeconfig.h"

namespace muster::kube {

struct ExecCredential {
  std::string token;
  std::string certificate;
  std::string key;
  std::optional<absl::Time> expiry;

  void fields(auto& f) {
    f("token", 0, token);
    f("clientCertificateData", 0, certificate);
    f("clientKeyData", 0, key);
    f("expirationTimestamp", 0, expiry);
  }
};

// Blocks. The plugin and its children are killed at its time limit, or when `stop` is requested.
absl::StatusOr<ExecCredential> run_exec_plugin(const ExecPlugin& plugin, const std::stop_token& stop);

}  // namespace muster::kube
