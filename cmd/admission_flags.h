// The daemon's flags that say how the API server reaches the admission webhook.
#pragma once

#include <CLI/CLI.hpp>

#include "scheduler/options.h"
#include "scheduler/server/routes.h"

namespace muster {

inline void add_admission_flags(CLI::App& app, Options& options) {
  app.option_defaults()->group("Admission of pods that share a GPU");
  app.add_option("--admission-service", options.admission_service, "The Service that leads to --secure-port")
      ->type_name("NS/NAME[:PORT]")
      ->default_str(kDefaultAdmissionService);
  app.add_option("--admission-url", options.admission_url,
                 "In place of a Service, for a muster outside the cluster: https://HOST:PORT")
      ->type_name("URL");
}

}  // namespace muster
