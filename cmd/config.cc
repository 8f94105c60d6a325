// `muster config`.

#include "cmd/subcommand.h"

namespace muster {

void add_config(CLI::App& /*app*/, const Options& /*outer*/, Subcommands& /*subcommands*/) {}

}  // namespace muster
