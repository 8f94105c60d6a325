muster_subdirectories()
