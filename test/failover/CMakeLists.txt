muster_test(test-failover muster_launcher absl::log_initialize)
target_sources(test-failover PRIVATE ../e2e/scenario.cc)
set_target_properties(test-failover PROPERTIES UNITY_BUILD_BATCH_SIZE ${MUSTER_UNIT_FILES})
add_dependencies(test-failover muster)
