muster_test(test-commands muster_launcher muster_config muster_plugins)
add_dependencies(test-commands muster)
