muster_test(test-config muster_config)
