muster_library(muster_cel muster_framework absl::statusor Boost::headers)
