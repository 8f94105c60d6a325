muster_test(test-commands muster_launcher muster_config muster_plugins)
add_dependencies(test-commands muster)
target_compile_definitions(test-commands PRIVATE SOURCE_ROOT="${PROJECT_SOURCE_DIR}")
