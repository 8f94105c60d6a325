muster_test(test-sharing muster_cycle muster_plugins)
