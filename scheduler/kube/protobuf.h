// Kubernetes' protobuf encoding, read in place: a field that nobody asks for costs only a skip.
#pragma once

#include <string_view>

#include "scheduler/kube/wire.h"

namespace muster::kube {

// Visits the object in a reply's body.
absl::Status parse_protobuf(std::string_view body, Source::Visitor visit);
// Visits one frame of a watch, less its length, as an event with a `type` and an `object`.
absl::Status parse_protobuf_event(std::string_view frame, Source::Visitor visit);

}  // namespace muster::kube
