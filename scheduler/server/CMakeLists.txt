muster_library(muster_server absl::log absl::status absl::strings Boost::headers OpenSSL::SSL Threads::Threads)
