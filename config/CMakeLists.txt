muster_library(muster_config muster_framework absl::statusor absl::strings yaml-cpp::yaml-cpp)
