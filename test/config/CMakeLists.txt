muster_test(test-config muster_config)
target_compile_definitions(test-config PRIVATE EXAMPLE_CONFIG="${PROJECT_SOURCE_DIR}/config/example.yaml")
