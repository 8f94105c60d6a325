muster_test(test-faults muster_binder muster_cache muster_cycle muster_plugins muster_test_support absl::log_globals)
# It plays thousands of seeds.
target_compile_options(test-faults PRIVATE -O1)
