muster_subdirectories()

muster_library(muster_daemon muster_binder muster_cache muster_config muster_controllers muster_cycle muster_kube
               muster_plugins muster_server absl::log prometheus-cpp::core)
