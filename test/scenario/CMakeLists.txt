muster_library(muster_scenario muster_launcher Catch2::Catch2 absl::log_initialize)
