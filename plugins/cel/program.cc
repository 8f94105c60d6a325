#include "plugins/cel/program.h"

namespace muster::cel {

absl::StatusOr<Program> Program::compile(std::string_view) {
  return absl::UnimplementedError("CEL selectors are not supported");
}

absl::StatusOr<bool> Program::matches(const DeviceProperties&) const {
  return absl::UnimplementedError("CEL selectors are not supported");
}

}  // namespace muster::cel
