muster_library(muster_framework absl::btree absl::check absl::flat_hash_map absl::flat_hash_set absl::inlined_vector absl::overload
               absl::strings absl::time)
