#include "scheduler/kube/kubeconfig.h"

#include <filesystem>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <unistd.h>

#include "scheduler/kube/kubeconfig_file.h"
#include "scheduler/kube/read_file.h"
#include "scheduler/kube/route.h"

namespace muster::kube {
namespace {

std::string variable(const Environment& environment, const std::string& name) {
  const auto found = environment.variables.find(name);
  return found == environment.variables.end() ? "" : found->second;
}

// A file that is there but out of reach counts, so that reading it says what is wrong.
bool is_there(const std::string& path) {
  std::error_code error;
  return std::filesystem::exists(path, error) || error;
}

bool has_service_account(const Environment& environment) {
  return !variable(environment, "KUBERNETES_SERVICE_HOST").empty() &&
         !variable(environment, "KUBERNETES_SERVICE_PORT").empty() &&
         is_there(environment.service_account_folder + "/token");
}

absl::StatusOr<ConnectionSettings> in_cluster(const Environment& environment, const std::string& master) {
  absl::StatusOr<std::string> authority = read_file(environment.service_account_folder + "/ca.crt");
  if (!authority.ok()) return authority.status();
  std::string host = variable(environment, "KUBERNETES_SERVICE_HOST");
  if (host.contains(':')) host = absl::StrCat("[", host, "]");
  const std::string server =
      absl::StrCat("https://", host, ":", variable(environment, "KUBERNETES_SERVICE_PORT"));
  return ConnectionSettings{.origin = "the in-cluster service account",
                            .server = master.empty() ? server : master,
                            .certificate_authority = *std::move(authority),
                            .token_file = environment.service_account_folder + "/token"};
}

absl::StatusOr<ConnectionSettings> find_settings(const ConnectionFlags& flags,
                                                 const Environment& environment) {
  if (!flags.kubeconfig.empty()) return read_kubeconfig_files({flags.kubeconfig}, flags);

  const std::string list = variable(environment, "KUBECONFIG");
  std::vector<std::string> paths = absl::StrSplit(list, ':', absl::SkipEmpty());
  std::erase_if(paths, [](const std::string& path) { return !is_there(path); });
  if (!paths.empty()) return read_kubeconfig_files(paths, flags);
  if (has_service_account(environment)) return in_cluster(environment, flags.master);
  // A mistyped KUBECONFIG must not send muster to whichever cluster the home folder names.
  if (!list.empty()) return absl::NotFoundError("KUBECONFIG names no file that exists: " + list);

  const std::string home = variable(environment, "HOME");
  if (!home.empty() && is_there(home + "/.kube/config")) {
    return read_kubeconfig_files({home + "/.kube/config"}, flags);
  }
  if (!flags.master.empty()) return ConnectionSettings{.origin = "--master", .server = flags.master};
  return absl::NotFoundError(
      "found no cluster: pass --kubeconfig, set KUBECONFIG, create ~/.kube/config, or run in a pod that "
      "mounts its service account token");
}

}  // namespace

Environment Environment::of_process() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    std::pair<std::string, std::string> pair = absl::StrSplit(*entry, absl::MaxSplits('=', 1));
    environment.variables.insert(std::move(pair));
  }
  return environment;
}

absl::StatusOr<ConnectionSettings> load_connection_settings(const ConnectionFlags& flags,
                                                            const Environment& environment) {
  absl::StatusOr<ConnectionSettings> settings = find_settings(flags, environment);
  if (!settings.ok() || !settings->proxy_url.empty()) return settings;

  const absl::StatusOr<Url> server = parse_server_url(settings->server);
  if (!server.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat(flags.master.empty() ? settings->origin : "--master", ": ", server.status().message()));
  }
  settings->proxy_url = proxy_from_environment(*server, environment.variables);
  if (settings->proxy_url.empty()) return settings;
  if (const absl::StatusOr<Url> proxy = parse_proxy_url(settings->proxy_url); !proxy.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat(server->secure ? "HTTPS_PROXY" : "HTTP_PROXY", ": ", proxy.status().message()));
  }
  return settings;
}

std::optional<std::string> own_namespace(const Environment& environment) {
  std::string name = read_file(environment.service_account_folder + "/namespace").value_or("");
  absl::StripAsciiWhitespace(&name);
  if (name.empty()) return std::nullopt;
  return name;
}

}  // namespace muster::kube
