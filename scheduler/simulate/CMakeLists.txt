muster_library(muster_simulate muster_cache muster_config muster_cycle muster_explain muster_kube
               nlohmann_json::nlohmann_json)
