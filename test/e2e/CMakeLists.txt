muster_test(test-e2e muster_launcher absl::log_initialize)
add_dependencies(test-e2e muster muster-demo)
