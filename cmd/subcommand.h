// What the subcommands share. Each has a file that declares its flags and runs it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>
#include <absl/status/status.h>

#include "scheduler/kube/kubeconfig.h"
#include "scheduler/options.h"

namespace muster {

struct Subcommand {
  const CLI::App* command;
  std::function<absl::Status()> run;  // If the command was given. It owns the values of its flags.
};
using Subcommands = std::vector<Subcommand>;

// `outer` gets the flags that stand before the subcommand's name.
void add_questions(CLI::App& app, const Options& outer, Subcommands& subcommands);
void add_simulate(CLI::App& app, const Options& outer, Subcommands& subcommands);
void add_snapshot(CLI::App& app, const Options& outer, Subcommands& subcommands);
void add_config(CLI::App& app, const Options& outer, Subcommands& subcommands);
void add_crds(CLI::App& app, const Options& outer, Subcommands& subcommands);
void add_reservation(CLI::App& app, const Options& outer, Subcommands& subcommands);

// A flag that takes a list of names, with commas between them.
CLI::Option* add_names(CLI::App& app, const std::string& name, std::vector<std::string>& value,
                       const std::string& help);
// --output, which is `table` or `json`.
void add_output(CLI::App& command, std::string& output);

// --kubeconfig and --context, as kubectl has them.
void add_connection(CLI::App& command, kube::ConnectionFlags& flags);
absl::StatusOr<kube::ConnectionSettings> connection_of(kube::ConnectionFlags flags, const Options& outer);

// Writes to standard output.
absl::Status print(std::string_view text);

}  // namespace muster
