muster_library(muster_server muster_explain muster_kube absl::log absl::status absl::strings Boost::headers
               OpenSSL::SSL Threads::Threads)
