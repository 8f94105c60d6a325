muster_library(muster_controllers muster_config muster_framework muster_kube absl::crc32c absl::log)
