add_executable(muster-bench engine_bench.cc)
target_link_libraries(muster-bench PRIVATE muster_cycle muster_plugins absl::str_format)
