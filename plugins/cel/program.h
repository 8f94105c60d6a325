// A device selector, written in the part of CEL that docs/cel.md describes. Errors are short sentences,
// fit for a pod's status.
#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>

#include "framework/device_properties.h"

namespace muster::cel {

// Immutable, cheap to copy, and safe to share between threads.
class Program {
 public:
  // Fails on bad syntax, on anything that muster does not implement, and past the limits of size and depth.
  static absl::StatusOr<Program> compile(std::string_view text);

  // Fails if the expression does (an unknown attribute, say), gives no bool, or costs too much.
  absl::StatusOr<bool> matches(const DeviceProperties& device) const;

 private:
  struct Code;

  explicit Program(std::shared_ptr<const Code> code) : code_(std::move(code)) {}

  std::shared_ptr<const Code> code_;
};

}  // namespace muster::cel
