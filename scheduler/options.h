// How the daemon was started.
#pragma once

#include <string>
#include <vector>

#include "scheduler/kube/kubeconfig.h"
#include "scheduler/kube/leader_election.h"
#include "scheduler/server/https_server.h"

namespace muster {

struct Options {
  std::vector<std::string> scheduler_names = {"muster"};
  std::string config_file;
  std::vector<std::string> shards;  // Empty for all.
  kube::ConnectionFlags connection;
  bool leader_elect = true;
  kube::ElectionSettings election;  // The daemon fills in the identity, and the Lease's name if empty.
  HttpsServer::Options server{.bind_address = "0.0.0.0", .port = 10259};  // Port 0 serves nothing.
};

}  // namespace muster
