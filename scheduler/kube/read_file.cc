#include "scheduler/kube/read_file.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>

namespace muster::kube {

absl::StatusOr<std::string> read_file(const std::string& path) {
  constexpr size_t kMaxBytes = size_t{8} << 20;
  const auto close = [](FILE* file) { std::fclose(file); };
  const std::unique_ptr<FILE, decltype(close)> file(std::fopen(path.c_str(), "re"));
  if (!file) return absl::ErrnoToStatus(errno, path);
  std::string text;
  std::array<char, 16384> block{};
  while (std::feof(file.get()) == 0) {
    const size_t size = std::fread(block.data(), 1, block.size(), file.get());
    if (std::ferror(file.get()) != 0) return absl::ErrnoToStatus(errno, path);
    text.append(block.data(), size);
    if (text.size() > kMaxBytes) return absl::InvalidArgumentError(path + ": the file is larger than 8 MiB");
  }
  return text;
}

}  // namespace muster::kube
