// How the daemon was started.
#pragma once

#include <string>
#include <vector>

#include "config/config.h"
#include "scheduler/server/https_server.h"

namespace muster {

struct Options {
  std::string version;
  std::string commit;

  // As the flags give them. The daemon settles these with the config file, over which they win.
  std::vector<std::string> scheduler_names;
  ProcessConfig process;

  std::string config_file;
  std::vector<std::string> shards;  // Empty for all.
  std::string master;
  bool dry_run = false;
  HttpsServer::Options server{.bind_address = "0.0.0.0", .port = 10259};  // Port 0 serves nothing.
  std::string authentication_kubeconfig;
  std::string authorization_kubeconfig;
  std::vector<std::string> always_allow_paths;  // Beside the probes.
  // How the API server reaches the admission webhook. At most one is given.
  std::string admission_service;
  std::string admission_url;
};

}  // namespace muster
