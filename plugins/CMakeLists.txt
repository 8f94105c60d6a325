muster_subdirectories()
muster_library(muster_plugins muster_cel muster_config muster_framework)

# Includes every header here, so that a new plugin is one file and one line in registry.cc.
file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} *.h)
list(TRANSFORM headers REPLACE "(.+)" "#include \"\\1\"\n")
list(JOIN headers "" includes)
file(CONFIGURE OUTPUT generated/plugins/all.h CONTENT "${includes}")
target_include_directories(muster_plugins PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
