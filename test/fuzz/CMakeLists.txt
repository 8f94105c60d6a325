add_library(muster_fuzz_targets STATIC targets.cc)
target_link_libraries(muster_fuzz_targets PUBLIC muster_daemon muster_simulate absl::log_globals)

add_executable(test-fuzz seeds_test.cc)
target_link_libraries(test-fuzz PRIVATE Catch2::Catch2WithMain muster_fuzz_targets muster_test_paths)
add_test(NAME test-fuzz COMMAND test-fuzz)

# Other builds only compile it, which gives clang-tidy its flags.
add_library(muster_fuzzer OBJECT fuzzer.cc)
target_link_libraries(muster_fuzzer PUBLIC muster_fuzz_targets)
if(MUSTER_SANITIZER STREQUAL fuzzer)
  add_executable(muster-fuzz)
  target_link_libraries(muster-fuzz PRIVATE muster_fuzzer)
  target_link_options(muster-fuzz PRIVATE -fsanitize=fuzzer)
endif()
