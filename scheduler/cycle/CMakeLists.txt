muster_library(muster_cycle muster_framework absl::node_hash_map)
