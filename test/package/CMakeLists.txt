muster_test(test-package muster_launcher absl::log_initialize)
add_dependencies(test-package muster)
