add_executable(muster-demo main.cc)
target_link_libraries(muster-demo PRIVATE muster_launcher absl::log_initialize)
