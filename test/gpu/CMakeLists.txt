muster_test(test-gpu muster_cache muster_cycle muster_plugins)
