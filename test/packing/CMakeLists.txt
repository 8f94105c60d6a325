muster_test(test-packing muster_cycle muster_plugins)
