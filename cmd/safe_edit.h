// Changes a user's file the careful way: a diff, a question, a backup and one atomic rename.
#pragma once

#include <string>
#include <string_view>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

namespace muster {

// Gives a file's new text from its present one, which is empty if there is no file. An error, such as a
// result that does not pass a check, leaves the file alone. Neither text has the file's byte-order mark,
// and both have LF if the file has CRLF throughout; edit_file() puts those back.
using TextEdit = absl::FunctionRef<absl::StatusOr<std::string>(std::string_view)>;

// Prints the diff, and asks on the terminal unless `confirmed`. With no terminal, or any answer but yes,
// it fails. The old text goes to the first of FILE.bak, FILE.bak.1, ... that is free or holds it already.
// A symlink is followed, and the mode is kept. If the text stays the same, nothing is written.
absl::Status edit_file(const std::string& path, bool confirmed, size_t max_bytes, TextEdit edit);

}  // namespace muster
