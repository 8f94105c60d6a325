// Where this clone, its build and its tools are. Only one file is compiled with those paths, so that clones
// share the compiler's cache.
#pragma once

#include <string>
#include <string_view>

namespace muster {

std::string in_sources(std::string_view path);
std::string in_build(std::string_view path);
std::string in_tools(std::string_view program);

}  // namespace muster
