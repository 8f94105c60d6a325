#include "scheduler/kube/exec_plugin.h"

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <vector>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scheduler/kube/wire.h"

namespace muster::kube {
namespace {

constexpr size_t kMaxOutputBytes = size_t{1} << 20;

struct Output {
  std::string api_version;
  std::string kind;
  ExecCredential status;

  void fields(auto& f) {
    f("apiVersion", 0, api_version);
    f("kind", 0, kind);
    f("status", 0, status);
  }
};

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// A plugin may leave an agent running, which must not hold our sockets open.
void close_other_descriptors(posix_spawn_file_actions_t& actions) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    int descriptor = 0;
    if (absl::SimpleAtoi(entry.path().filename().string(), &descriptor) && descriptor > STDERR_FILENO) {
      posix_spawn_file_actions_addclose(&actions, descriptor);
    }
  }
}

// Starts the plugin in a process group of its own. It shares our stderr, so its complaints are logged.
absl::StatusOr<pid_t> start(const ExecPlugin& plugin, int output) {
  std::vector<std::string> arguments = plugin.args;
  arguments.insert(arguments.begin(), plugin.command);
  std::map<std::string, std::string> variables = plugin.env;
  variables.merge(Environment::of_process().variables);
  std::vector<std::string> environment;
  environment.reserve(variables.size());
  for (const auto& [name, value] : variables) environment.push_back(absl::StrCat(name, "=", value));

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  close_other_descriptors(actions);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, plugin.command.c_str(), &actions, &attributes,
                                 pointers_to(arguments).data(), pointers_to(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return pid;
  absl::Status status = absl::ErrnoToStatus(error, "cannot be started");
  if (error != ENOENT || plugin.install_hint.empty()) return status;
  return absl::NotFoundError(absl::StrCat(status.message(), ". ", plugin.install_hint));
}

// Appends what can be read now, or within a moment.
void read_available(pollfd& pipe, std::string& text) {
  std::array<char, 16384> block{};
  for (int wait_ms = 10; text.size() <= kMaxOutputBytes && poll(&pipe, 1, wait_ms) > 0; wait_ms = 0) {
    const ssize_t size = read(pipe.fd, block.data(), block.size());
    if (size == 0) pipe.fd = -1;  // From now on poll() only pauses.
    if (size <= 0) return;
    text.append(block.data(), size);
  }
}

absl::StatusOr<std::string> output_of(const ExecPlugin& plugin, const std::stop_token& stop) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "cannot be started");
  const absl::Cleanup close_pipe = [&] { close(ends[0]); };
  const absl::StatusOr<pid_t> pid = start(plugin, ends[1]);
  close(ends[1]);
  if (!pid.ok()) return pid.status();

  const auto deadline = std::chrono::steady_clock::now() + absl::ToChronoMilliseconds(plugin.time_limit);
  pollfd pipe{.fd = ends[0], .events = POLLIN};
  std::string text;
  int exit_status = 0;
  for (bool exited = false; !exited;) {
    exited = waitpid(*pid, &exit_status, WNOHANG) != 0;
    read_available(pipe, text);
    const bool too_long = text.size() > kMaxOutputBytes;
    if (!exited && (too_long || stop.stop_requested() || std::chrono::steady_clock::now() > deadline)) {
      kill(-*pid, SIGKILL);
      waitpid(*pid, nullptr, 0);
      if (!too_long)
        return absl::DeadlineExceededError("did not finish in " + absl::FormatDuration(plugin.time_limit));
    }
    if (too_long) return absl::InvalidArgumentError("printed more than 1 MiB");
  }
  if (WIFSIGNALED(exit_status))
    return absl::UnknownError(absl::StrCat("died of signal ", WTERMSIG(exit_status)));
  if (exit_status != 0)
    return absl::UnknownError(absl::StrCat("exited with status ", WEXITSTATUS(exit_status)));
  return text;
}

}  // namespace

absl::StatusOr<ExecCredential> run_exec_plugin(const ExecPlugin& plugin, const std::stop_token& stop) {
  const auto failure = [&](std::string_view what) {
    return absl::UnavailableError(absl::StrCat("the exec plugin ", plugin.command, " ", what));
  };
  const absl::StatusOr<std::string> text = output_of(plugin, stop);
  if (!text.ok()) return failure(text.status().message());
  absl::StatusOr<Output> output = decode_json<Output>(*text);
  if (!output.ok()) return failure(absl::StrCat("printed no ExecCredential: ", output.status().message()));
  if (output->kind != "ExecCredential" || output->api_version != plugin.api_version) {
    return failure("printed no ExecCredential of apiVersion " + plugin.api_version);
  }
  if (output->status.token.empty() && output->status.certificate.empty()) {
    return failure("printed neither a token nor a certificate");
  }
  return std::move(output->status);
}

}  // namespace muster::kube
