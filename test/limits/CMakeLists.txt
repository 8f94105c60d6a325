muster_test(test-limits muster_daemon muster_launcher absl::log_globals)
add_dependencies(test-limits muster)
