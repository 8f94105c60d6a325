# Tests measure no speed, and optimizing them would double the build.
add_compile_options(-O0)

# Makes a Catch2 program of the current folder's sources. The other arguments are what it links.
function(muster_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name} ${sources})
  muster_compile_in_units(${name})
  target_link_libraries(${name} PRIVATE Catch2::Catch2WithMain muster_test_paths ${ARGN})
  # Some cases share a control plane, so a random order would make a failure hard to repeat.
  add_test(NAME ${name} COMMAND ${name} --order decl)
endfunction()

muster_subdirectories()
