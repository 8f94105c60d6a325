muster_test(test-simulate muster_launcher muster_simulate)
add_dependencies(test-simulate muster)
