// Finds the API server and the credentials for it, in kubeconfig files or in the pod's own account.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

namespace muster::kube {

// A program that prints an ExecCredential.
struct ExecPlugin {
  std::string api_version;
  std::string command;
  std::vector<std::string> args;
  std::map<std::string, std::string> env;  // Added to the process's own.
  std::string install_hint;
  absl::Duration time_limit = absl::Seconds(30);
};

struct ConnectionSettings {
  std::string origin;  // Where these settings came from, for a log line.
  std::string server;  // A URL, perhaps with a path prefix.

  std::string certificate_authority;  // PEM. If empty, the system's bundle.
  std::string tls_server_name;
  bool insecure_skip_tls_verify = false;
  std::string proxy_url;  // If empty, connect directly.

  std::string token;
  std::string token_file;               // Beats `token`, and is reread.
  std::string client_certificate;       // PEM.
  std::string client_key;               // PEM.
  std::string client_certificate_file;  // Reread, like the key's file.
  std::string client_key_file;
  std::optional<ExecPlugin> exec;  // Runs only if there is no token or certificate.
  std::vector<std::pair<std::string, std::string>>
      headers;                    // Sent with each request, such as to impersonate.
  std::string context_namespace;  // Empty if the context names none.
};

// What loading reads besides the kubeconfig files.
struct Environment {
  std::map<std::string, std::string> variables;
  std::string service_account_folder = "/var/run/secrets/kubernetes.io/serviceaccount";

  static Environment of_process();
};

struct ConnectionFlags {
  std::string kubeconfig;  // --kubeconfig
  std::string master;      // --master: replaces the server's URL.
  std::string context;     // --context: replaces current-context.
};

// Uses the first that is there: `flags.kubeconfig`, the files in $KUBECONFIG, the in-cluster account,
// ~/.kube/config. With none of them, `flags.master` alone gives a connection with no credentials.
absl::StatusOr<ConnectionSettings> load_connection_settings(
    const ConnectionFlags& flags, const Environment& environment = Environment::of_process());

// The namespace of the pod that this process runs in, if it runs in one.
std::optional<std::string> own_namespace(const Environment& environment = Environment::of_process());

}  // namespace muster::kube
