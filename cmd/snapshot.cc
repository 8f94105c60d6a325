// `muster snapshot`.

#include "cmd/subcommand.h"

namespace muster {

void add_snapshot(CLI::App& /*app*/, const Options& /*outer*/, Subcommands& /*subcommands*/) {}

}  // namespace muster
