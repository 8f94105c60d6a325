// What the command line and the daemon agree on.
#pragma once

namespace muster {

inline constexpr const char* kExplainPath = "/explain/";  // Followed by NAMESPACE/KIND/NAME.
inline constexpr const char* kAnyKind = "-";
inline constexpr const char* kQueuesPath = "/queues";
inline constexpr const char* kStatusPath = "/status";
inline constexpr const char* kJsonQuery = "output=json";

// The API server's service proxy drops `Authorization`, and passes these on.
inline constexpr const char* kPodUidHeader = "x-muster-pod-uid";
inline constexpr const char* kTokenHeader = "x-muster-token";

}  // namespace muster
