// `muster crds`.

#include "config/crds.h"

#include "cmd/subcommand.h"
#include "plugins/registry.h"

namespace muster {

void add_crds(CLI::App& app, const Options& /*outer*/, Subcommands& subcommands) {
  CLI::App* command =
      app.add_subcommand("crds", "Print the CRDs of Queue, SchedulingShard and SchedulerConfig");
  command->footer(
      "Install or upgrade them:\n  muster crds | kubectl apply --server-side --force-conflicts -f -");
  subcommands.emplace_back(command, [] { return print(crd_documents(plugin_traits())); });
}

}  // namespace muster
