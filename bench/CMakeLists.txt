add_executable(muster-bench backlog.cc engine_bench.cc reclaim.cc workload.cc)
muster_compile_in_units(muster-bench)
target_link_libraries(muster-bench PRIVATE muster_cycle muster_plugins absl::str_format)

add_executable(muster-bench-simulate simulate_bench.cc)
target_link_libraries(muster-bench-simulate PRIVATE absl::str_format)

add_executable(muster-bench-packing packing_bench.cc packing_trace.cc)
muster_compile_in_units(muster-bench-packing)
target_link_libraries(muster-bench-packing PRIVATE muster_launcher muster_simulate absl::str_format)

add_executable(muster-bench-failover failover_bench.cc)
# It times other processes.
target_compile_options(muster-bench-failover PRIVATE -O0)
target_link_libraries(muster-bench-failover PRIVATE muster_launcher absl::log_initialize)

add_executable(muster-bench-cluster cluster_bench.cc race.cc race_objects.cc)
muster_compile_in_units(muster-bench-cluster)
target_compile_options(muster-bench-cluster PRIVATE -O0)
target_link_libraries(muster-bench-cluster PRIVATE muster_launcher absl::log_initialize)

add_executable(muster-bench-churn churn_bench.cc)
target_compile_options(muster-bench-churn PRIVATE -O0)
target_link_libraries(muster-bench-churn PRIVATE muster_launcher)
