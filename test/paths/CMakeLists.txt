find_program(MUSTER_APISERVER kube-apiserver REQUIRED)
cmake_path(GET MUSTER_APISERVER PARENT_PATH tools)

muster_library(muster_test_paths)
target_compile_definitions(muster_test_paths PRIVATE SOURCE_FOLDER="${PROJECT_SOURCE_DIR}"
  BUILD_FOLDER="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" TOOLS_FOLDER="${tools}")
