muster_test(test-simulate muster_launcher)
add_dependencies(test-simulate muster)
target_compile_definitions(test-simulate PRIVATE EXAMPLES="${PROJECT_SOURCE_DIR}/examples")
