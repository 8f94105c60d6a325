muster_test(test-e2e muster_scenario)
add_dependencies(test-e2e muster muster-demo)
