muster_test(test-chart muster_launcher absl::log_initialize yaml-cpp::yaml-cpp)
add_dependencies(test-chart muster)
