#include "scheduler/controllers/gpu_identity.h"

#include <algorithm>
#include <map>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "scheduler/kube/read_file.h"

namespace muster {
namespace {

constexpr std::string_view kMountedDevices = "/var/run/nvidia-container-devices";
constexpr std::string_view kPluginCdiKind = "k8s.device-plugin.nvidia.com/gpu";

bool is_made_of(std::string_view text, bool (*allowed)(unsigned char), std::string_view marks = "") {
  return !text.empty() && std::ranges::all_of(text, [&](char c) { return allowed(c) || marks.contains(c); });
}

// Empty if the folder cannot be read.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder) {
  std::error_code error;
  const std::filesystem::directory_iterator entries(folder, error);
  return {begin(entries), end(entries)};
}

// The driver lists every GPU of the machine, and the container has a device file only for its own.
std::vector<std::string> injected_gpus(const std::filesystem::path& root) {
  std::vector<std::string> ids;
  for (const std::filesystem::path& gpu : entries_of(root / "proc/driver/nvidia/gpus")) {
    const std::string text = kube::read_file(gpu / "information").value_or("");
    std::map<std::string_view, std::string_view> facts;
    for (const std::string_view line : absl::StrSplit(text, '\n')) {
      const std::pair<std::string_view, std::string_view> fact =
          absl::StrSplit(line, absl::MaxSplits(':', 1));
      facts[fact.first] = absl::StripAsciiWhitespace(fact.second);
    }
    std::error_code error;
    if (std::filesystem::exists(root / absl::StrCat("dev/nvidia", facts["Device Minor"]), error))
      ids.push_back(absl::StrCat(kPluginCdiKind, "=", facts["GPU UUID"]));
  }
  return ids;
}

}  // namespace

bool is_gpu_id(std::string_view text) {
  if (text.size() > 128) return false;
  if (const size_t equals = text.find('='); equals != std::string_view::npos) {
    const std::string_view kind = text.substr(0, equals);
    if (!kind.contains('/') || !is_made_of(kind, absl::ascii_isalnum, "./-_")) return false;
    text.remove_prefix(equals + 1);
  }
  if (absl::ConsumePrefix(&text, "GPU-") || absl::ConsumePrefix(&text, "MIG-"))
    return is_made_of(text, absl::ascii_isalnum, "-/");
  return is_made_of(text, absl::ascii_isdigit, ":") && absl::ascii_isdigit(text.front());
}

// The three cases are the device plugin's list strategies: envvar, volume-mounts and those of CDI.
absl::StatusOr<std::string> find_own_gpu(std::string_view visible_devices,
                                         const std::filesystem::path& root) {
  std::vector<std::string> ids;
  if (visible_devices == kMountedDevices) {
    for (const std::filesystem::path& mount : entries_of(root / kMountedDevices.substr(1))) {
      if (is_gpu_id(mount.filename().string())) ids.push_back(mount.filename());
    }
  } else if (visible_devices.empty() || visible_devices == "void") {
    ids = injected_gpus(root);
  } else {
    ids = absl::StrSplit(visible_devices, ',');
  }
  if (ids.size() == 1 && is_gpu_id(ids.front())) return ids.front();
  const std::string found = ids.size() > 1 ? absl::StrCat("this container has ", ids.size(), " GPUs, not one")
                                           : "found no GPU of this container's own";
  return absl::FailedPreconditionError(
      absl::StrCat(found, ": NVIDIA_VISIBLE_DEVICES is \"", absl::CEscape(visible_devices), "\""));
}

}  // namespace muster
