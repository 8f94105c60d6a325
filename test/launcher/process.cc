#include "test/launcher/process.h"

#include <atomic>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <deque>
#include <format>
#include <fstream>
#include <future>
#include <mutex>
#include <sstream>
#include <stdexcept>
#include <system_error>
#include <thread>

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/launcher/wait.h"
#include "test/paths/paths.h"

namespace muster::launcher {
namespace {

namespace fs = std::filesystem;

int checked(int result, const std::string& action) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), "cannot " + action);
  return result;
}

class Descriptor {
 public:
  Descriptor(int number, const std::string& action) : number_(checked(number, action)) {}
  Descriptor(const Descriptor&) = delete;
  ~Descriptor() { close(number_); }
  int get() const { return number_; }

 private:
  int number_;
};

// PR_SET_PDEATHSIG fires when the thread that forked ends, so all forks happen on one that never does.
class ForkingThread {
 public:
  static pid_t run(std::packaged_task<pid_t()> task) {
    static auto* const instance = new ForkingThread;
    std::future<pid_t> result = task.get_future();
    {
      const std::scoped_lock lock(instance->mutex_);
      instance->tasks_.push_back(std::move(task));
    }
    instance->wake_.notify_one();
    return result.get();
  }

 private:
  ForkingThread() {
    std::thread([this] {
      for (std::unique_lock lock(mutex_);; tasks_.pop_front()) {
        wake_.wait(lock, [this] { return !tasks_.empty(); });
        tasks_.front()();
      }
    }).detach();
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::packaged_task<pid_t()>> tasks_;
};

enum class Lifetime { kDiesWithParent, kOutlivesParent };

// These are system calls, because the C library's wrappers would try to reach the parent's threads.
bool drop_privileges() {
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return false;
  if (geteuid() != 0) return true;
  constexpr uid_t kId = kUnprivilegedId;
  // Leaving root clears the capabilities.
  return syscall(SYS_setgroups, 0, nullptr) == 0 && syscall(SYS_setresgid, kId, kId, kId) == 0 &&
         syscall(SYS_setresuid, kId, kId, kId) == 0;
}

pid_t spawn(Command command, int input, int output, Lifetime lifetime,
            Privileges privileges = Privileges::kInherited) {
  checked(access(command.at(0).c_str(), X_OK), "run " + command[0]);
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  const pid_t parent = getpid();
  return ForkingThread::run(std::packaged_task<pid_t()>([&] {
    if (const pid_t child = fork(); child != 0) return checked(child, "fork");
    // Other threads may hold locks, so only system calls are safe from here on.
    constexpr int kCannotRun = 127;
    // This comes first, since a change of user cancels PR_SET_PDEATHSIG.
    if (privileges == Privileges::kNone && !drop_privileges()) _exit(kCannotRun);
    if (lifetime == Lifetime::kDiesWithParent) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (getppid() != parent) _exit(kCannotRun);
    }
    setsid();  // Ctrl-C is for the parent, which decides the order in which children end.
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    dup2(input, STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    // Asio's sockets survive exec, and a copy in the child would keep their connections open.
    constexpr int kDescriptorsToClose = 4096;
    for (int descriptor = STDERR_FILENO + 1; descriptor < kDescriptorsToClose; ++descriptor)
      close(descriptor);
    execv(arguments[0], arguments.data());
    _exit(kCannotRun);
  }));
}

void reap(pid_t child) {
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
}

}  // namespace

Process::Process(const Command& command, fs::path log_file, Privileges privileges)
    : log_file_(std::move(log_file)) {
  const Descriptor input(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null");
  const Descriptor output(open(log_file_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600),
                          "open " + log_file_.string());
  pid_ = spawn(command, input.get(), output.get(), Lifetime::kDiesWithParent, privileges);
}

Process::~Process() {
  if (exit_code_) return;
  kill(pid_, SIGKILL);
  reap(pid_);
}

void Process::signal(int number) {
  if (!exit_code_) kill(pid_, number);  // Once reaped, the pid may be someone else's.
}

std::optional<int> Process::exit_code() {
  int status = 0;
  if (!exit_code_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    exit_code_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return exit_code_;
}

int Process::wait() {
  if (!eventually([this] { return exit_code().has_value(); })) {
    throw std::runtime_error(std::format("process {} did not end:\n{}", pid_, log_tail()));
  }
  return *exit_code_;
}

std::string Process::log() const { return read_file(log_file_); }

std::string Process::log_tail() const {
  constexpr std::size_t kTailBytes = 4000;
  const std::string text = log();
  return text.size() <= kTailBytes ? text : text.substr(text.find('\n', text.size() - kTailBytes) + 1);
}

ScratchFolder::ScratchFolder() {
  std::string name = fs::absolute(fs::temp_directory_path() / "muster-XXXXXX");
  checked(mkdtemp(name.data()) ? 0 : -1, "make the folder " + name);
  path_ = name;

  int ends[2];
  checked(pipe2(ends, O_CLOEXEC), "make a pipe");
  const Descriptor input(ends[0], "make a pipe");
  lifeline_ = ends[1];
  const Descriptor output(open("/dev/null", O_WRONLY | O_CLOEXEC), "open /dev/null");
  // The second try is for a child that was still writing while it died.
  const char* script = R"(read -r _; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; })";
  janitor_ =
      spawn({"/bin/sh", "-c", script, "janitor", name}, input.get(), output.get(), Lifetime::kOutlivesParent);
}

ScratchFolder::~ScratchFolder() {
  close(lifeline_);
  reap(janitor_);
}

fs::path ScratchFolder::write(const fs::path& name, std::string_view text) const {
  const fs::path target = path_ / name;
  const fs::path draft = target.string() + ".draft";
  fs::create_directories(target.parent_path());
  if (!(std::ofstream(draft, std::ios::binary) << text << std::flush)) {
    throw std::runtime_error("cannot write " + draft.string());
  }
  fs::rename(draft, target);
  return target;
}

std::string ScratchFolder::run(const Command& command) const {
  static std::atomic<int> runs = 0;
  Process process(command, path_ / std::format("command-{}.log", ++runs));
  if (process.wait() != 0) throw std::runtime_error(command[0] + " failed:\n" + process.log_tail());
  return process.log();
}

std::string read_file(const fs::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

std::string tool(std::string_view name) {
  const char* other_release = std::getenv("MUSTER_TEST_KUBERNETES");
  if (other_release != nullptr && name.starts_with("kube-")) return fs::path(other_release) / name;
  return in_tools(name);
}

// Closing the accepted end first leaves the port in TIME_WAIT. Until that ends, only a server that
// asks for it by number, with SO_REUSEADDR as Go and Asio do, can have it.
std::uint16_t free_port() {
  const std::string action = "find a free port";
  const Descriptor listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), action);
  const int on = 1;
  checked(setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), action);
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  checked(bind(listener.get(), generic, size), action);
  checked(listen(listener.get(), 1), action);
  checked(getsockname(listener.get(), generic, &size), action);
  const Descriptor client(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), action);
  checked(connect(client.get(), generic, size), action);
  const Descriptor accepted(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC), action);
  return ntohs(address.sin_port);
}

}  // namespace muster::launcher
