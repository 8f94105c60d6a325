// The command line. Flags are spelled as kube-scheduler spells them.

#include <csignal>
#include <iostream>
#include <ranges>
#include <span>

#include <CLI/CLI.hpp>
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log.h>
#include <absl/strings/str_join.h>

#include "cmd/admission_flags.h"
#include "cmd/commit.h"
#include "cmd/kube_flags.h"
#include "cmd/subcommand.h"
#include "scheduler/daemon.h"
#include "scheduler/kube/leader_election.h"

namespace muster {
namespace {

constexpr const char* kVersion = "muster " MUSTER_VERSION;

constexpr const char* kDescription =
    "muster schedules pods on shared GPU clusters: gangs start whole or not at all, queues share GPUs "
    "fairly, and nodes are packed tightly.";

constexpr const char* kExamples = R"(To start, run it against the cluster that kubectl uses:

  muster --leader-elect=false --bind-address=127.0.0.1

Then set `schedulerName: muster` on pods. Give the pods of a gang:

  labels:      {muster.scheduler/gang: train}
  annotations: {muster.scheduler/min-members: "4"}

`muster explain POD` says why a pod waits, and what would start it.

kube-scheduler's other flags are accepted too; docs/kube-scheduler.md says what each does.)";

// An empty value is the same as none.
CLI::Option* add_text(CLI::App& app, const std::string& name, std::optional<std::string>& value,
                      const std::string& help) {
  auto keep = [&value](const std::string& text) {
    if (!text.empty()) value = text;
  };
  return app.add_option_function<std::string>(name, keep, help)->type_name("NAME");
}

CLI::Option* add_duration(CLI::App& app, const std::string& name, std::optional<absl::Duration>& value,
                          absl::Duration usual, const std::string& help) {
  auto parse = [&value, name](const std::string& text) {
    if (!absl::ParseDuration(text, &value.emplace()))
      throw CLI::ValidationError(name, "not a duration, such as 15s or 1m30s");
  };
  return app.add_option_function<std::string>(name, parse, help)
      ->type_name("DURATION")
      ->default_str(absl::FormatDuration(usual));
}

void add_flags(CLI::App& app, Options& options, int& verbosity) {
  // As in Go, a repeated flag's last value wins.
  app.option_defaults()->take_last()->group("Scheduling");
  add_names(app, "--scheduler-name", options.scheduler_names,
            "Schedule pods whose schedulerName is one of these")
      ->default_str("muster");
  app.add_option("--config", options.config_file,
                 "Queues, shards and plugins, or a KubeSchedulerConfiguration; reloaded when it changes")
      ->type_name("FILE");
  add_names(app, "--shard", options.shards, "Serve only these shards (default: all)");
  app.add_flag("--dry-run", options.dry_run, "Log and count what would be done, and write nothing");

  app.option_defaults()->group("Connecting");
  add_text(app, "--kubeconfig", options.process.kubeconfig,
           "Default: $KUBECONFIG, then the pod's service account, then ~/.kube/config")
      ->type_name("FILE");
  app.add_option("--master", options.master, "Replaces the kubeconfig's server")->type_name("URL");

  app.option_defaults()->group("Leader election");
  ProcessConfig& process = options.process;
  const kube::ElectionSettings usual;
  // Takes `--leader-elect`, `--leader-elect=false` and `--leader-elect false`.
  app.add_option_function<bool>(
         "--leader-elect", [&](bool on) { process.leader_elect = on; }, "Schedule only while holding a Lease")
      ->expected(0, 1)
      ->default_str("true")
      ->type_name("BOOL");
  add_text(app, "--leader-elect-resource-name", process.lease_name,
           "The Lease (default: the scheduler's name, followed by its shards)");
  add_text(app, "--leader-elect-resource-namespace", process.lease_namespace, "The Lease's namespace")
      ->default_str(usual.lease_namespace);
  add_duration(app, "--leader-elect-lease-duration", process.lease_duration, usual.lease_duration,
               "How long a standby waits for a silent leader");
  add_duration(app, "--leader-elect-renew-deadline", process.renew_deadline, usual.renew_deadline,
               "How long a leader goes on without renewing");
  add_duration(app, "--leader-elect-retry-period", process.retry_period, usual.retry_period,
               "The pause between attempts");

  app.option_defaults()->group("Probes, metrics and logs");
  app.add_option("--bind-address", options.server.bind_address,
                 "Where to serve probes, metrics, the status page and questions")
      ->type_name("IP")
      ->capture_default_str();
  app.add_option("--secure-port", options.server.port, "The HTTPS port; 0 serves nothing")
      ->type_name("PORT")
      ->capture_default_str();
  app.add_option("--tls-cert-file", options.server.certificate_file, "Default: a self-signed certificate")
      ->type_name("FILE");
  app.add_option("--tls-private-key-file", options.server.key_file, "The certificate's key")
      ->type_name("FILE");
  app.add_option("--authentication-kubeconfig", options.authentication_kubeconfig,
                 "For reviewing callers' tokens")
      ->type_name("FILE");
  app.add_option("--authorization-kubeconfig", options.authorization_kubeconfig,
                 "For reviewing callers' permissions")
      ->type_name("FILE");
  app.add_option("--authorization-always-allow-paths", options.always_allow_paths, "Paths that need no token")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->take_all()
      ->type_name("PATH,...");
  app.add_option("-v,--v", verbosity, "1 logs each binding, 2 also each reason to wait")
      ->type_name("LEVEL")
      // CLI11 leaves the sign in `-v=2`.
      ->transform([](const std::string& level) { return level.substr(level.starts_with('=') ? 1 : 0); });
}

// Runs `on_given` with the name, the reason and each value of each of these flags that is given.
void add_unused(CLI::App& app, std::span<const UnusedFlags> groups, auto on_given) {
  for (const UnusedFlags& group : groups) {
    for (const bool is_switch : {false, true}) {
      for (const std::string_view bare :
           absl::StrSplit(is_switch ? group.switches : group.with_value, ' ', absl::SkipEmpty())) {
        const std::string name = absl::StrCat("--", bare);
        auto given = [=](const CLI::results_t& values) {
          on_given(name, std::string(group.why), values);
          return true;
        };
        app.add_option(name, CLI::callback_t(given))->expected(is_switch ? 0 : 1, 1)->take_all();
      }
    }
  }
}

// The flags that are there only for kube-scheduler's manifests. --help leaves them out.
void add_kube_flags(CLI::App& app, ProcessConfig& older, std::vector<std::string>& notices) {
  app.option_defaults()->group("");
  add_text(app, "--lock-object-name", older.lease_name, "");
  add_text(app, "--lock-object-namespace", older.lease_namespace, "");
  constexpr const char* kLock = "--leader-elect-resource-lock";
  app.add_option_function<std::string>(kLock, [](const std::string& lock) {
    if (lock != "leases") throw CLI::ValidationError(kLock, "the only kind of lock is \"leases\"");
  });
  add_unused(app, kIgnoredFlags,
             [&](const std::string& name, const std::string& why, const CLI::results_t& values) {
               if (name == "--feature-gates") {
                 const absl::Status gates = check_feature_gates(absl::StrJoin(values, ","));
                 if (!gates.ok()) throw CLI::ValidationError(name, std::string(gates.message()));
               }
               notices.push_back(absl::StrCat(name, " is ignored: ", why));
             });
  add_unused(app, kRefusedFlags, [](const std::string& name, const std::string& why, const CLI::results_t&) {
    throw CLI::ValidationError(name, why);
  });
}

// Last first, as CLI11 takes them. Templates render `--flag=` for an empty value, and CLI11 would give that
// flag the next argument, so the empty value becomes an argument of its own.
std::vector<std::string> arguments_of(std::span<char*> words) {
  std::vector<std::string> arguments;
  for (const std::string_view word : words | std::views::drop(1) | std::views::reverse) {
    const bool lacks_value = word.starts_with("--") && word.find('=') == word.size() - 1;
    if (lacks_value) arguments.emplace_back();
    arguments.emplace_back(word.substr(0, word.size() - (lacks_value ? 1 : 0)));
  }
  return arguments;
}

int exit_code(const absl::Status& status) {
  if (!status.ok()) std::cerr << "muster: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}

}  // namespace
}  // namespace muster

int main(int argc, char** argv) {
  CLI::App app(muster::kDescription, "muster");
  app.footer(muster::kExamples);
  app.get_formatter()->enable_footer_formatting(false);
  app.get_formatter()->column_width(46);
  const CLI::App* version = app.add_subcommand("version", "Print the version and the commit");
  muster::Options options{.version = MUSTER_VERSION, .commit = muster::built_commit()};
  muster::Subcommands subcommands;
  for (auto add : {muster::add_questions, muster::add_simulate, muster::add_snapshot, muster::add_config,
                   muster::add_crds, muster::add_reservation})
    add(app, options, subcommands);
  int verbosity = 0;
  muster::add_flags(app, options, verbosity);
  muster::add_admission_flags(app, options);
  muster::ProcessConfig older;
  std::vector<std::string> notices;
  muster::add_kube_flags(app, older, notices);
  app.set_version_flag("--version", muster::kVersion)->group("");
  // As a kubectl plugin it never becomes a scheduler.
  app.require_subcommand(std::string_view(argv[0]).ends_with("kubectl-muster") ? 1 : 0, 1);
  CLI11_PARSE(app, muster::arguments_of({argv, argv + argc}));
  if (!options.process.lease_name) options.process.lease_name = older.lease_name;
  if (!options.process.lease_namespace) options.process.lease_namespace = older.lease_namespace;
  if (version->parsed()) {
    std::cout << muster::kVersion << "\ncommit " << options.commit << "\n";
    return 0;
  }
  for (const auto& [command, run] : subcommands) {
    if (command->parsed()) return muster::exit_code(run());
  }

  std::signal(SIGPIPE, SIG_IGN);
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfo);
  absl::SetGlobalVLogLevel(verbosity);
  for (const std::string& notice : notices) LOG(WARNING) << notice;
  return muster::exit_code(muster::run_daemon(std::move(options)));
}
