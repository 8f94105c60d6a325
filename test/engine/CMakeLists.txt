muster_test(test-engine muster_cycle muster_plugins)
target_compile_definitions(test-engine PRIVATE MUSTER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
