#include "scheduler/kube/wire.h"

#include <absl/strings/str_cat.h>

namespace muster::kube {
namespace {

// Unlike FieldReader, it goes on past a field that it cannot read.
struct LenientReader {
  const Source& source;

  template <class T>
  void operator()(std::string_view name, int number, T& member) {
    FieldReader{source}(name, number, member);
  }
};

}  // namespace

absl::Status error_under(std::string_view step, const absl::Status& error) {
  const bool has_path = error.message().starts_with('.') || error.message().starts_with('[');
  return absl::Status(error.code(), absl::StrCat(step, has_path ? "" : ": ", error.message()));
}

ObjectMeta metadata_of(const Source& object) {
  ObjectMeta metadata;
  const auto read = [&](const Source& source) {
    LenientReader reader{source};
    metadata.fields(reader);
    return absl::OkStatus();
  };
  object.field("metadata", 1, read).IgnoreError();
  return metadata;
}

}  // namespace muster::kube
