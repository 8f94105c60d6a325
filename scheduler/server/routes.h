// What the command line and the daemon agree on.
#pragma once

namespace muster {

inline constexpr const char* kExplainPath = "/explain/";  // Followed by NAMESPACE/KIND/NAME.
inline constexpr const char* kAnyKind = "-";
inline constexpr const char* kQueuesPath = "/queues";
inline constexpr const char* kStatusPath = "/status";
inline constexpr const char* kAdmitPath = "/admit";  // The API server's, for admission.
inline constexpr const char* kJsonQuery = "output=json";
inline constexpr const char* kDefaultAdmissionService = "kube-system/muster:10259";

// The API server's service proxy drops `Authorization`, and passes these on.
inline constexpr const char* kPodUidHeader = "x-muster-pod-uid";
inline constexpr const char* kTokenHeader = "x-muster-token";

}  // namespace muster
