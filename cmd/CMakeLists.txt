# A library of its own, so that a new commit recompiles one line.
add_custom_target(muster_find_commit
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR}
          -P ${PROJECT_SOURCE_DIR}/package/commit.cmake
  BYPRODUCTS ${PROJECT_BINARY_DIR}/commit.cc ${PROJECT_BINARY_DIR}/commit-time
  COMMENT "Finding the commit" VERBATIM)
# clang-tidy needs the file before anything is built.
execute_process(COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR}
                        -P ${PROJECT_SOURCE_DIR}/package/commit.cmake)
add_library(muster_commit STATIC ${PROJECT_BINARY_DIR}/commit.cc)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(muster ${sources})
muster_compile_in_units(muster)
target_compile_definitions(muster PRIVATE MUSTER_VERSION="${PROJECT_VERSION}")
# Optimizing CLI11 in full is slow. With -O0, the linker would take this folder's slow copies of std::string's
# functions for the whole program.
target_compile_options(muster PRIVATE -O1)
target_link_libraries(muster PRIVATE muster_daemon muster_simulate CLI11::CLI11 absl::log_globals absl::log_initialize)
target_link_libraries(muster PRIVATE muster_commit)
add_custom_command(TARGET muster POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink muster $<TARGET_FILE_DIR:muster>/kubectl-muster)
