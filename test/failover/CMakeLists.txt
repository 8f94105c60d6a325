muster_test(test-failover muster_scenario)
add_dependencies(test-failover muster)
