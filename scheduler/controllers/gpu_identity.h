// Which GPU a container was given, in a form that NVIDIA_VISIBLE_DEVICES accepts in another container.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

namespace muster {

// Whether the text names exactly one device: by UUID or index, with or without a CDI kind. `all` does not.
bool is_gpu_id(std::string_view text);

// `visible_devices` is the container's NVIDIA_VISIBLE_DEVICES, and `root` is the root of its files.
absl::StatusOr<std::string> find_own_gpu(std::string_view visible_devices,
                                         const std::filesystem::path& root = "/");

}  // namespace muster
