#include "test/paths/paths.h"

namespace muster {

std::string in_sources(std::string_view path) { return std::string(SOURCE_FOLDER "/").append(path); }
std::string in_build(std::string_view path) { return std::string(BUILD_FOLDER "/").append(path); }
std::string in_tools(std::string_view program) { return std::string(TOOLS_FOLDER "/").append(program); }

}  // namespace muster
