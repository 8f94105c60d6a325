muster_test(test-parity muster_cache muster_cycle muster_plugins muster_launcher absl::log_initialize)
