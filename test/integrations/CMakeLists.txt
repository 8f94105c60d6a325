muster_test(test-integrations muster_scenario muster_server)
add_dependencies(test-integrations muster)
