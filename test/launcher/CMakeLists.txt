find_program(MUSTER_APISERVER kube-apiserver REQUIRED)
cmake_path(GET MUSTER_APISERVER PARENT_PATH tools)

muster_library(muster_launcher muster_kube Threads::Threads)
target_compile_definitions(muster_launcher PRIVATE
  MUSTER_TOOLS_FOLDER="${tools}" MUSTER_PROGRAM="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/muster")
