muster_test(test-kube muster_launcher muster_test_support absl::log_sink_registry)
