muster_test(test-e2e muster_launcher absl::log_initialize)
add_dependencies(test-e2e muster muster-demo)
target_compile_definitions(test-e2e PRIVATE MUSTER_DEMO="$<TARGET_FILE:muster-demo>" SOURCE_ROOT="${PROJECT_SOURCE_DIR}")
