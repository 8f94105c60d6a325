// What libFuzzer calls. MUSTER_FUZZ_TARGET names the parser.

#include <cstdint>
#include <cstdlib>

#include <absl/strings/string_view.h>

#include "test/fuzz/targets.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer fixes the name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const muster::fuzz::Target kTarget =
      muster::fuzz::targets().at(std::string(absl::NullSafeStringView(std::getenv("MUSTER_FUZZ_TARGET"))));
  kTarget({reinterpret_cast<const char*>(data), size});
  return 0;
}
