// Waiting for something to become true, and leaving such a wait on Ctrl-C.
#pragma once

#include <chrono>
#include <functional>

namespace muster::launcher {

// Long enough for a machine that is busy compiling. Only a failing test waits this long.
inline constexpr std::chrono::seconds kPatience{60};

// Polls until `condition` holds, and says whether it did within `timeout`.
[[nodiscard]] bool eventually(const std::function<bool()>& condition,
                              std::chrono::milliseconds timeout = kPatience);

// Not a std::exception, so that code which retries after errors lets it through.
struct Interrupted {
  int signal;
};

// From now on, SIGINT, SIGTERM and SIGHUP make `eventually` throw Interrupted, so that destructors
// have cleaned up by the time the program exits. Without this, clean-up follows just after the exit.
void throw_when_interrupted();

}  // namespace muster::launcher
