// The command line. Flags are spelled as kube-scheduler spells them.

#include <csignal>
#include <iostream>

#include <CLI/CLI.hpp>
#include <absl/log/globals.h>
#include <absl/log/initialize.h>

#include "scheduler/daemon.h"

namespace muster {
namespace {

constexpr const char* kDescription =
    "muster schedules pods on shared GPU clusters: gangs start whole or not at all, queues share GPUs "
    "fairly, and nodes are packed tightly.";

constexpr const char* kExamples = R"(To start, run it against the cluster that kubectl uses:

  muster --leader-elect=false --bind-address=127.0.0.1

Then set `schedulerName: muster` on pods. Give the pods of a gang:

  labels:      {muster.scheduler/gang: train}
  annotations: {muster.scheduler/min-members: "4"}

`kubectl describe pod` says why a pod waits.)";

const CLI::Validator kName(
    [](const std::string& name) {
      const bool valid = !name.empty() && std::ranges::all_of(name, [](unsigned char c) {
        return std::isalnum(c) != 0 || c == '-' || c == '.' || c == '_';
      });
      return valid ? "" : "a name has only letters, digits, '-', '.' and '_'";
    },
    "");

// Takes `--flag`, `--flag=false` and `--flag false`.
CLI::Option* add_switch(CLI::App& app, const std::string& name, bool& value, const std::string& help) {
  return app.add_option(name, value, help)->expected(0, 1)->default_str("true")->type_name("BOOL");
}

CLI::Option* add_duration(CLI::App& app, const std::string& name, absl::Duration& value,
                          const std::string& help) {
  auto parse = [&value, name](const std::string& text) {
    if (!absl::ParseDuration(text, &value))
      throw CLI::ValidationError(name, "not a duration, such as 15s or 1m30s");
  };
  return app.add_option_function<std::string>(name, parse, help)
      ->type_name("DURATION")
      ->default_str(absl::FormatDuration(value));
}

CLI::Option* add_names(CLI::App& app, const std::string& name, std::vector<std::string>& value,
                       const std::string& help) {
  return app.add_option(name, value, help)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->take_all()
      ->check(kName)
      ->type_name("NAME,...");
}

void add_flags(CLI::App& app, Options& options, int& verbosity) {
  // As in Go, a repeated flag's last value wins.
  app.option_defaults()->take_last()->group("Scheduling");
  add_names(app, "--scheduler-name", options.scheduler_names,
            "Schedule pods whose schedulerName is one of these")
      ->default_str("muster");
  app.add_option("--config", options.config_file,
                 "Queues, shards and plugin weights; reloaded when it changes")
      ->type_name("FILE");
  add_names(app, "--shard", options.shards, "Serve only these shards (default: all)");

  app.option_defaults()->group("Connecting");
  app.add_option("--kubeconfig", options.connection.kubeconfig,
                 "Default: $KUBECONFIG, then the pod's service account, then ~/.kube/config")
      ->type_name("FILE");
  app.add_option("--master", options.connection.master, "Replaces the kubeconfig's server")->type_name("URL");

  app.option_defaults()->group("Leader election");
  kube::ElectionSettings& election = options.election;
  add_switch(app, "--leader-elect", options.leader_elect, "Schedule only while holding a Lease");
  app.add_option("--leader-elect-resource-name", election.lease_name,
                 "The Lease (default: the scheduler's name, followed by its shards)")
      ->type_name("NAME");
  app.add_option("--leader-elect-resource-namespace", election.lease_namespace, "The Lease's namespace")
      ->type_name("NAME")
      ->capture_default_str();
  add_duration(app, "--leader-elect-lease-duration", election.lease_duration,
               "How long a standby waits for a silent leader");
  add_duration(app, "--leader-elect-renew-deadline", election.renew_deadline,
               "How long a leader goes on without renewing");
  add_duration(app, "--leader-elect-retry-period", election.retry_period, "The pause between attempts");

  app.option_defaults()->group("Probes, metrics and logs");
  app.add_option("--bind-address", options.server.bind_address,
                 "Where to serve /healthz, /livez, /readyz and /metrics")
      ->type_name("IP")
      ->capture_default_str();
  app.add_option("--secure-port", options.server.port, "The HTTPS port; 0 serves nothing")
      ->type_name("PORT")
      ->capture_default_str();
  app.add_option("--tls-cert-file", options.server.certificate_file, "Default: a self-signed certificate")
      ->type_name("FILE");
  app.add_option("--tls-private-key-file", options.server.key_file, "The certificate's key")
      ->type_name("FILE");
  app.add_option("-v,--v", verbosity, "1 logs each binding, 2 also each reason to wait")
      ->type_name("LEVEL")
      // CLI11 leaves the sign in `-v=2`.
      ->transform([](const std::string& level) { return level.substr(level.starts_with('=') ? 1 : 0); });
}

}  // namespace
}  // namespace muster

int main(int argc, char** argv) {
  CLI::App app(muster::kDescription, "muster");
  app.footer(muster::kExamples);
  app.get_formatter()->enable_footer_formatting(false);
  app.get_formatter()->column_width(46);
  const CLI::App* version = app.add_subcommand("version", "Print the version");
  muster::Options options;
  int verbosity = 0;
  muster::add_flags(app, options, verbosity);
  CLI11_PARSE(app, argc, argv);
  if (version->parsed()) {
    std::cout << "muster " MUSTER_VERSION "\n";
    return 0;
  }

  std::signal(SIGPIPE, SIG_IGN);
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfo);
  absl::SetGlobalVLogLevel(verbosity);
  const absl::Status status = muster::run_daemon(std::move(options));
  if (!status.ok()) std::cerr << "muster: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
