// `muster snapshot`: saves a cluster to one file for `muster simulate`.

#include "scheduler/simulate/snapshot.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <iostream>

#include <absl/log/globals.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <unistd.h>

#include "cmd/subcommand.h"
#include "plugins/registry.h"
#include "scheduler/kube/blocking_client.h"
#include "scheduler/simulate/input.h"

namespace muster {
namespace {

constexpr const char* kSnapshotExamples = R"(Save the cluster, and see what another config would do with it:

  muster snapshot cluster.json
  muster simulate -f cluster.json --config=new.yaml

docs/snapshots.md lists what the file holds, and what it leaves out.)";

struct SnapshotOptions {
  std::string file = "-";
  std::string config;
  bool overwrite = false;
  kube::ConnectionFlags connection;
};

absl::Status check_destination(const SnapshotOptions& options) {
  std::error_code unknown;  // Writing will report it.
  const std::filesystem::file_status status = std::filesystem::status(options.file, unknown);
  if (options.file == "-" || !std::filesystem::exists(status)) return absl::OkStatus();
  if (!std::filesystem::is_regular_file(status))
    return absl::InvalidArgumentError(absl::StrCat(options.file, " is not a regular file"));
  if (options.overwrite) return absl::OkStatus();
  return absl::AlreadyExistsError(absl::StrCat(options.file, " exists; add --yes to replace it"));
}

// Only its owner may read the file, and it appears whole or not at all.
absl::Status write_private_file(const std::string& path, std::string_view text) {
  const auto failure = [&] {
    return absl::ErrnoToStatus(errno, absl::StrCat(path, ": cannot write the file"));
  };
  std::error_code unresolved;
  std::string target = std::filesystem::weakly_canonical(path, unresolved);  // A link stays a link.
  if (unresolved) target = path;
  std::string draft = target + ".XXXXXX";
  const int descriptor = mkstemp(draft.data());
  if (descriptor < 0) return failure();
  for (ssize_t written = 0; !text.empty(); text.remove_prefix(written)) {
    written = write(descriptor, text.data(), text.size());
    if (written < 0) break;
  }
  const bool saved =
      text.empty() && fsync(descriptor) == 0 && std::rename(draft.c_str(), target.c_str()) == 0;
  const absl::Status status = saved ? absl::OkStatus() : failure();
  close(descriptor);
  if (!saved) unlink(draft.c_str());
  return status;
}

absl::StatusOr<std::vector<ConfigDocument>> config_to_save(const std::string& path, const Options& outer) {
  if (path.empty()) return std::vector<ConfigDocument>();
  absl::StatusOr<std::vector<ConfigDocument>> documents = simulate::load_config(path);
  if (!documents.ok()) return documents;
  const bool names_given = !outer.scheduler_names.empty();
  const absl::StatusOr<Config> config = read_config(
      *documents,
      {.plugins = plugin_traits(),
       .scheduler_names = names_given ? outer.scheduler_names : std::vector<std::string>{"muster"},
       .names_given = names_given});
  if (!config.ok()) return config.status();
  return documents;
}

absl::Status run_snapshot(const SnapshotOptions& options, const Options& outer) {
  // The decoders log a malformed object, which here is saved as such.
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  if (absl::Status status = check_destination(options); !status.ok()) return status;
  const auto config = config_to_save(options.config.empty() ? outer.config_file : options.config, outer);
  if (!config.ok()) return config.status();
  absl::StatusOr<kube::ConnectionSettings> settings = connection_of(options.connection, outer);
  if (!settings.ok()) return settings.status();
  absl::StatusOr<kube::BlockingClient> client = kube::BlockingClient::open(*std::move(settings));
  if (!client.ok()) return client.status();

  const bool on_terminal = isatty(STDERR_FILENO) != 0;
  const absl::StatusOr<simulate::Snapshot> snapshot = simulate::take_snapshot(
      [&](kube::Request request) { return client->send(std::move(request)); }, *config, absl::Now(),
      [&](size_t objects) {
        if (on_terminal) std::cerr << "\r" << objects << " objects read";
      });
  if (on_terminal) std::cerr << "\r\033[K";
  if (!snapshot.ok()) return snapshot.status();
  for (const std::string& notice : snapshot->notices) std::cerr << "muster: " << notice << "\n";
  if (options.file == "-") return print(snapshot->text);

  absl::Status status = check_destination(options);  // Listing a large cluster takes a while.
  if (status.ok()) status = write_private_file(options.file, snapshot->text);
  if (status.ok()) std::cerr << "Saved " << snapshot->objects << " objects to " << options.file << "\n";
  return status;
}

}  // namespace

void add_snapshot(CLI::App& app, const Options& outer, Subcommands& subcommands) {
  const auto options = std::make_shared<SnapshotOptions>();
  CLI::App& command =
      *app.add_subcommand("snapshot", "Save the cluster for simulate, without likely secrets");
  command.footer(kSnapshotExamples);
  command.add_option("file,-o,--output-file", options->file, "Where to save it. Default: standard output")
      ->type_name("FILE");
  command.add_option("--config", options->config, "The scheduler's config file, to save with the cluster")
      ->type_name("FILE");
  command.add_flag("-y,--yes", options->overwrite, "Replace the file if it exists");
  add_connection(command, options->connection);
  subcommands.emplace_back(&command, [options, &outer] { return run_snapshot(*options, outer); });
}

}  // namespace muster
