muster_test(test-chaos muster_scenario)
add_dependencies(test-chaos muster)
