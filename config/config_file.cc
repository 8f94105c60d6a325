#include <cerrno>
#include <fstream>
#include <system_error>
#include <utility>

#include <absl/strings/str_cat.h>

#include "config/config.h"
#include "config/yaml_tree.h"

namespace muster {
namespace {

// Stops soon after the size limit, with enough text for the parser to refuse it.
absl::StatusOr<std::string> read_file(const std::filesystem::path& path) {
  const std::string failure = absl::StrCat(path.string(), ": cannot read the file");
  std::error_code error;
  const bool is_regular = std::filesystem::is_regular_file(path, error);
  if (error) return absl::ErrnoToStatus(error.value(), failure);
  // A pipe would block the caller, or read as an empty config the second time.
  if (!is_regular) return absl::InvalidArgumentError(absl::StrCat(failure, ": it is not a regular file"));

  std::ifstream stream(path, std::ios::binary);
  std::string text;
  std::string block(16 << 10, '\0');
  while (stream && text.size() <= kMaxYamlBytes) {
    stream.read(block.data(), std::ssize(block));
    text.append(block, 0, stream.gcount());
  }
  if (!stream && !stream.eof()) return absl::ErrnoToStatus(errno != 0 ? errno : EIO, failure);
  return text;
}

}  // namespace

ConfigFile::ConfigFile(std::filesystem::path path, ConfigContext context)
    : path_(std::move(path)), context_(std::move(context)) {}

std::optional<absl::StatusOr<Config>> ConfigFile::poll() {
  const Content content = read_file(path_);
  const bool settled = !last_seen_.has_value() || *last_seen_ == content;
  last_seen_ = content;
  if (!settled || (last_reported_.has_value() && *last_reported_ == content)) return std::nullopt;
  last_reported_ = content;
  if (!content.ok()) return absl::StatusOr<Config>(content.status());
  return parse_config(*content, path_.string(), context_);
}

}  // namespace muster
