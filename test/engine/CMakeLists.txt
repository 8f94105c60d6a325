muster_test(test-engine muster_cycle muster_plugins)
