#include "cmd/subcommand.h"

#include <iostream>

namespace muster {
namespace {

const CLI::Validator kName(
    [](const std::string& name) {
      const bool valid = !name.empty() && std::ranges::all_of(name, [](unsigned char c) {
        return std::isalnum(c) != 0 || c == '-' || c == '.' || c == '_';
      });
      return valid ? "" : "a name has only letters, digits, '-', '.' and '_'";
    },
    "");

}  // namespace

CLI::Option* add_names(CLI::App& app, const std::string& name, std::vector<std::string>& value,
                       const std::string& help) {
  return app.add_option(name, value, help)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->take_all()
      ->check(kName)
      ->type_name("NAME,...");
}

void add_output(CLI::App& command, std::string& output) {
  output = "table";
  command.add_option("-o,--output", output, "Text to read, or JSON")
      ->check(CLI::IsMember({"table", "json"}))
      ->type_name("")
      ->capture_default_str();
}

void add_connection(CLI::App& command, kube::ConnectionFlags& flags) {
  command.add_option("--kubeconfig", flags.kubeconfig, "Default: $KUBECONFIG, then ~/.kube/config")
      ->type_name("FILE");
  command.add_option("--context", flags.context, "Default: the kubeconfig's current context")
      ->type_name("NAME");
}

absl::StatusOr<kube::ConnectionSettings> connection_of(kube::ConnectionFlags flags, const Options& outer) {
  if (flags.kubeconfig.empty()) flags.kubeconfig = outer.process.kubeconfig.value_or("");
  flags.master = outer.master;
  return kube::load_connection_settings(flags);
}

absl::Status print(std::string_view text) {
  return std::cout << text << std::flush ? absl::OkStatus() : absl::DataLossError("cannot write the result");
}

}  // namespace muster
