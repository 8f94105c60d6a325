// One entry for each parser of muster's own. Each takes any bytes, and hands what it could read to the code
// that would use it.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace muster::fuzz {

// Returns whether the input was well formed.
using Target = bool (*)(std::string_view input);

// By the name of their folder in seeds/.
const std::map<std::string, Target, std::less<>>& targets();

}  // namespace muster::fuzz
