// Child processes and scratch folders that cannot outlive this program, however it ends.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <sys/types.h>

namespace muster::launcher {

using Command = std::vector<std::string>;

// The user and group `nobody`.
inline constexpr uid_t kUnprivilegedId = 65534;

// With kNone, a child of root runs as kUnprivilegedId with no capabilities, and no child can gain any.
enum class Privileges { kInherited, kNone };

class Process {
 public:
  // Runs `command`, whose first word is a path, and appends what it prints to `log_file`.
  Process(const Command& command, std::filesystem::path log_file,
          Privileges privileges = Privileges::kInherited);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();  // Kills it.

  pid_t pid() const { return pid_; }
  void signal(int number);

  // Empty while it runs. Death by a signal reads as in a shell: 128 plus the signal's number.
  std::optional<int> exit_code();
  // Waits for the exit code. Throws if the process does not end.
  int wait();

  const std::filesystem::path& log_file() const { return log_file_; }
  std::string log() const;
  // The last lines of the log, for an error message.
  std::string log_tail() const;

 private:
  std::filesystem::path log_file_;
  pid_t pid_;
  std::optional<int> exit_code_;
};

// A private folder under $TMPDIR.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }

  // Replaces the file `name` in one step, making its folders as needed, and returns its path.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view text) const;

  // Runs a short command to its end and returns what it printed. Throws if it fails.
  std::string run(const Command& command) const;

 private:
  std::filesystem::path path_;
  // A shell that removes the folder once `lifeline_` closes, which even SIGKILL brings about.
  pid_t janitor_;
  int lifeline_;
};

std::string read_file(const std::filesystem::path& path);

// The path of a program from the toolchain: etcd, kube-apiserver, kubectl, openssl and so on.
std::string tool(std::string_view name);

// A loopback port on which nothing listens, and which the system will not hand out for a minute.
std::uint16_t free_port();

}  // namespace muster::launcher
