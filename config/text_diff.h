// Compares texts by their lines.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace muster {

// Each with its line end, which only the last may lack.
std::vector<std::string_view> lines_with_ends(std::string_view text);

// The hunks of a unified diff. Characters that would steer a terminal are shown as `\x1b`.
std::string diff_hunks(std::string_view before, std::string_view after);

}  // namespace muster
