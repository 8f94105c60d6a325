#include "cmd/safe_edit.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <optional>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config/text_diff.h"

namespace muster {
namespace {

namespace fs = std::filesystem;

struct SavedFile {
  std::string bytes;
  mode_t mode = 0;
  uid_t owner = 0;
  gid_t group = 0;

  bool operator==(const SavedFile&) const = default;
};

absl::Status file_failure(const fs::path& path, std::string_view what) {
  const int cause = errno;
  return absl::ErrnoToStatus(cause != 0 ? cause : EIO, absl::StrCat(path.string(), ": ", what));
}

// Unlike canonical(), this follows a link to a file that does not exist yet. A loop fails when it is read.
fs::path behind_symlinks(fs::path path) {
  constexpr int kMostLinks = 40;
  for (int links = 0; links < kMostLinks; ++links) {
    std::error_code not_a_link;
    const fs::path next = fs::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

// Null if there is no such file.
absl::StatusOr<std::optional<SavedFile>> read_saved(const fs::path& path, size_t max_bytes) {
  struct stat facts{};
  if (stat(path.c_str(), &facts) != 0) {
    if (errno == ENOENT) return std::optional<SavedFile>();
    return file_failure(path, "cannot read the file");
  }
  if (!S_ISREG(facts.st_mode)) return absl::InvalidArgumentError(path.string() + ": not a regular file");
  if (std::cmp_greater(facts.st_size, max_bytes)) {
    return absl::InvalidArgumentError(
        absl::StrCat(path.string(), ": the file is larger than the limit of ", max_bytes >> 20, " MiB"));
  }
  SavedFile file{std::string(facts.st_size, '\0'), facts.st_mode & ALLPERMS, facts.st_uid, facts.st_gid};
  if (!std::ifstream(path, std::ios::binary).read(file.bytes.data(), facts.st_size)) {
    return file_failure(path, "cannot read the file");
  }
  return std::optional(std::move(file));
}

// Creates `path`, which must not exist, with the mode and owner of `like`. Leaves nothing if it fails.
absl::Status create_synced(const fs::path& path, std::string_view bytes,
                           const std::optional<SavedFile>& like) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, like ? 0600 : 0666);
  if (file < 0) return file_failure(path, "cannot create the file");
  const absl::Cleanup closer = [file] { close(file); };
  const auto abandon = [&] {
    absl::Status status = file_failure(path, "cannot write the file");
    unlink(path.c_str());
    return status;
  };
  if (like) {
    // Only root may give a file away. Anyone else becomes its owner, and keeps the group if they are in it.
    const bool owned = fchown(file, like->owner, like->group) == 0 || fchown(file, -1, like->group) == 0;
    if ((!owned && errno != EPERM) || fchmod(file, like->mode) != 0) return abandon();
  }
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written < 0) return abandon();
    bytes.remove_prefix(written);
  }
  return fsync(file) == 0 ? absl::OkStatus() : abandon();
}

absl::StatusOr<fs::path> back_up(const fs::path& path, const SavedFile& file) {
  for (int number = 0;; ++number) {
    fs::path backup = absl::StrCat(path.string(), ".bak", number > 0 ? absl::StrCat(".", number) : "");
    absl::Status created = create_synced(backup, file.bytes, file);
    if (created.ok()) return backup;
    if (!absl::IsAlreadyExists(created)) return created;
    // A symlink may lead to the very file that is about to change.
    if (std::error_code unreadable; fs::is_symlink(backup, unreadable)) continue;
    const absl::StatusOr<std::optional<SavedFile>> earlier = read_saved(backup, file.bytes.size());
    if (earlier.ok() && *earlier && (*earlier)->bytes == file.bytes) return backup;
  }
}

absl::Status replace_atomically(const fs::path& path, std::string_view bytes,
                                const std::optional<SavedFile>& like) {
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  const fs::path draft = folder / absl::StrCat(".", path.filename().string(), ".", getpid(), ".tmp");
  if (absl::Status status = create_synced(draft, bytes, like); !status.ok()) return status;
  if (std::rename(draft.c_str(), path.c_str()) != 0) {
    absl::Status status = file_failure(path, "cannot replace the file");
    unlink(draft.c_str());
    return status;
  }
  // The change is made, so a folder that cannot be synced is no failure.
  if (const int entries = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC); entries >= 0) {
    fsync(entries);
    close(entries);
  }
  return absl::OkStatus();
}

absl::Status ask_to_write(const std::string& path) {
  if (isatty(STDIN_FILENO) == 0) {
    return absl::FailedPreconditionError(
        path + " was not changed: there is no terminal to ask on; add --yes to write it");
  }
  std::cerr << "Write " << path << "? [y/N] ";
  std::clearerr(stdin);  // The command's input may have been typed, and ended, here.
  std::string line;
  std::getline(std::cin, line);
  const std::string answer = absl::AsciiStrToLower(absl::StripAsciiWhitespace(line));
  if (answer == "y" || answer == "yes") return absl::OkStatus();
  return absl::CancelledError(path + " was not changed");
}

}  // namespace

absl::Status edit_file(const std::string& path, bool confirmed, size_t max_bytes, TextEdit edit) {
  const fs::path target = behind_symlinks(path);
  const absl::StatusOr<std::optional<SavedFile>> read = read_saved(target, max_bytes);
  if (!read.ok()) return read.status();
  const std::optional<SavedFile>& saved = *read;
  std::string_view bytes = saved ? std::string_view(saved->bytes) : "";
  if (bytes.contains('\0')) {
    return absl::InvalidArgumentError(path + ": only UTF-8 text can be changed; save the file as UTF-8");
  }
  constexpr std::string_view kMark = "\uFEFF";
  const std::string_view mark = absl::ConsumePrefix(&bytes, kMark) ? kMark : "";
  const std::string with_lf = absl::StrReplaceAll(bytes, {{"\r\n", "\n"}});
  const bool crlf = bytes.contains('\n') && absl::StrReplaceAll(with_lf, {{"\n", "\r\n"}}) == bytes;
  const std::string_view before = crlf ? with_lf : bytes;

  const absl::StatusOr<std::string> after = edit(before);
  if (!after.ok()) return after.status();
  if (*after == before) {
    std::cerr << "muster: " << path << " needs no change\n";
    return absl::OkStatus();
  }
  const std::string result =
      absl::StrCat(mark, crlf ? absl::StrReplaceAll(*after, {{"\n", "\r\n"}}) : *after);
  if (result.size() > max_bytes) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " would grow past the limit of ", max_bytes >> 20, " MiB"));
  }
  // A rename needs only the folder's permission, and would pass over a file that was made read-only.
  if (saved && access(target.c_str(), W_OK) != 0) return file_failure(path, "cannot write the file");
  std::cout << "--- " << (saved ? path : "/dev/null") << "\n+++ " << path << "\n"
            << diff_hunks(before, *after) << std::flush;
  if (!std::cout) return absl::DataLossError(path + " was not changed: cannot show the diff");
  if (absl::Status status = confirmed ? absl::OkStatus() : ask_to_write(path); !status.ok()) return status;
  if (read_saved(target, max_bytes) != read) {
    return absl::AbortedError(path + " was changed by someone else meanwhile; run the command again");
  }

  std::string kept;
  if (saved) {
    const absl::StatusOr<fs::path> backup = back_up(target, *saved);
    if (!backup.ok()) return backup.status();
    kept = absl::StrCat("; the old text is in ", backup->string());
  }
  if (absl::Status status = replace_atomically(target, result, saved); !status.ok()) return status;
  std::cerr << "muster: wrote " << path << kept << "\n";
  return absl::OkStatus();
}

}  // namespace muster
