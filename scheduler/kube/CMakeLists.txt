find_package(Boost REQUIRED CONFIG COMPONENTS url)

muster_library(muster_kube absl::status absl::statusor absl::strings absl::time absl::function_ref absl::log)
target_link_libraries(muster_kube PRIVATE absl::check absl::cleanup Boost::url
  nlohmann_json::nlohmann_json OpenSSL::SSL Threads::Threads yaml-cpp::yaml-cpp)
