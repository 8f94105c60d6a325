file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(muster ${sources})
muster_compile_in_units(muster)
target_compile_definitions(muster PRIVATE MUSTER_VERSION="${PROJECT_VERSION}")
# Parsing flags takes no time, and optimizing CLI11 takes half a minute.
target_compile_options(muster PRIVATE -O0)
target_link_libraries(muster PRIVATE muster_daemon muster_simulate CLI11::CLI11 absl::log_globals absl::log_initialize)
add_custom_command(TARGET muster POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink muster $<TARGET_FILE_DIR:muster>/kubectl-muster)
