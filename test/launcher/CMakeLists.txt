muster_library(muster_launcher muster_kube muster_test_paths OpenSSL::SSL Threads::Threads)
