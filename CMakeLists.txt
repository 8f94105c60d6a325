cmake_minimum_required(VERSION 3.30)
project(muster VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Designated initializers leave out fields on purpose.
add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers)
include_directories(${PROJECT_SOURCE_DIR})

set(MUSTER_SANITIZER "" CACHE STRING "address, thread, or fuzzer for address with coverage. They need clang")
if(MUSTER_SANITIZER)
  set(checks_address address,undefined)
  set(checks_thread thread)
  set(checks_fuzzer address,undefined,fuzzer-no-link)
  add_link_options(-fsanitize=${checks_${MUSTER_SANITIZER}})
  add_compile_options(-fsanitize=${checks_${MUSTER_SANITIZER}} -fno-sanitize-recover=all -gline-tables-only
                      -Wno-unknown-warning-option)
  # Under a sanitizer abseil would lay out its tables otherwise than its compiled library does.
  add_compile_definitions(NDEBUG_SANITIZER _GLIBCXX_ASSERTIONS)
endif()

find_package(absl REQUIRED)
find_package(Boost REQUIRED CONFIG)
find_package(Catch2 3 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(Threads REQUIRED)
find_package(yaml-cpp REQUIRED)

# Half of a file's cost is its headers, so a folder's files compile together in a few units of even size.
# File-local names must therefore differ within a folder. A value of 1 recompiles only the file that changed.
set(MUSTER_UNIT_FILES 8 CACHE STRING "The most source files to compile as one unit")
function(muster_compile_in_units name)
  get_target_property(sources ${name} SOURCES)
  list(LENGTH sources count)
  if(count GREATER 1 AND MUSTER_UNIT_FILES GREATER 1)
    math(EXPR units "(${count} + ${MUSTER_UNIT_FILES} - 1) / ${MUSTER_UNIT_FILES}")
    math(EXPR size "(${count} + ${units} - 1) / ${units}")
    # With relative paths in its units, one clone finds what another has put in the compiler cache.
    set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${size}
                                             UNITY_BUILD_RELOCATABLE ON)
    # GCC takes an included source for a header, where a member of a file-local type would be a fault.
    target_compile_options(${name} PRIVATE -Wno-subobject-linkage)
  endif()
endfunction()

# Makes a library of the current folder's sources. The other arguments are what it links.
function(muster_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_library(${name} STATIC ${sources})
  muster_compile_in_units(${name})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

# Adds each child folder that has a CMakeLists.txt.
function(muster_subdirectories)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

enable_testing()
muster_subdirectories()
