muster_library(muster_config muster_framework absl::check absl::statusor absl::strings absl::time yaml-cpp::yaml-cpp)
