// Tries a stated limit from both sides, each time in a child process whose memory and CPU time are capped.
#pragma once

#include <functional>
#include <string>

#include <absl/log/globals.h>
#include <absl/status/status.h>
#include <absl/strings/str_cat.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace muster::limits {

inline constexpr size_t kKiB = 1 << 10;
inline constexpr size_t kMiB = 1 << 20;

struct Limit {
  const char* name;
  size_t largest;
  const char* refusal;
  // Returns the complaint about an input of this size, or else nothing.
  std::function<std::string(size_t)> attempt;
  size_t memory = 512 * kMiB;
  const char* at_largest = nullptr;  // A complaint that has nothing to do with the size.
};

inline std::string complaint(const absl::Status& status) { return std::string(status.message()); }

inline std::string repeated(std::string_view text, size_t times) {
  std::string all;
  for (size_t i = 0; i < times; ++i) all += text;
  return all;
}

inline std::string padded(std::string text, size_t size, char filler = ' ') {
  text.resize(size, filler);
  return text;
}

inline std::string attempt_within_caps(const Limit& limit, size_t size) {
  // Several times what the slowest takes. It stops a runaway, and measures no speed.
  constexpr rlimit kCpuSeconds{60, 60};
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  const pid_t child = fork();
  if (child == 0) {
    const rlimit memory{limit.memory, limit.memory};
    if (setrlimit(RLIMIT_DATA, &memory) != 0 || setrlimit(RLIMIT_CPU, &kCpuSeconds) != 0) _exit(1);
    absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
    const std::string text = [&]() noexcept { return limit.attempt(size).substr(0, PIPE_BUF); }();
    _exit(write(ends[1], text.data(), text.size()) < 0 ? 1 : 0);
  }
  close(ends[1]);
  int status = 0;
  waitpid(child, &status, 0);
  std::string text(PIPE_BUF, '\0');
  text.resize(std::max<ssize_t>(read(ends[0], text.data(), text.size()), 0));
  close(ends[0]);
  return status == 0 ? text : absl::StrCat("the attempt died with status ", status);
}

inline void try_both_sides(std::initializer_list<Limit> limits) {
  using Catch::Matchers::ContainsSubstring;
  for (const Limit& limit : limits) {
    INFO(limit.name);
    const std::string below = attempt_within_caps(limit, limit.largest);
    if (limit.at_largest == nullptr) {
      CHECK_THAT(below, Catch::Matchers::Equals(""));
    } else {
      CHECK_THAT(below, ContainsSubstring(limit.at_largest) && !ContainsSubstring(limit.refusal));
    }
    CHECK_THAT(attempt_within_caps(limit, limit.largest + 1), ContainsSubstring(limit.refusal));
  }
}

}  // namespace muster::limits
