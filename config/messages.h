// The wording that errors about a file share.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include <absl/status/status.h>

namespace muster {

// `FILE:LINE: path: problem`. A problem that belongs to no field has an empty path, and a cluster object
// has no file name.
absl::Status located_error(std::string_view file_name, int line, std::string_view path,
                           std::string_view problem);

// A user's text, cut short and escaped so that it stays on one line of a log.
std::string printable(std::string_view text);
// The same in double quotes.
std::string in_quotes(std::string_view text);

// `spec.quota` from `spec` and `quota`.
std::string path_to(std::string_view parent, std::string_view key);

// `did you mean "X"?` with the nearest of `names`, or a list of them all if none is near.
std::string suggestion(std::string_view text, std::span<const std::string_view> names);

}  // namespace muster
