muster_test(test-simulate muster_launcher muster_simulate)
add_dependencies(test-simulate muster)
target_compile_definitions(test-simulate PRIVATE EXAMPLES="${PROJECT_SOURCE_DIR}/examples"
                                                 SOURCES="${PROJECT_SOURCE_DIR}")
