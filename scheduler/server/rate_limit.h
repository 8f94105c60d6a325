// Counts each client's requests, a second at a time.
#pragma once

#include <chrono>
#include <map>
#include <string>

namespace muster {

class RateLimit {
 public:
  static constexpr int kPerSecond = 500;

  bool admits(const std::string& client, std::chrono::steady_clock::time_point now) {
    if (now >= second_ends_) {
      counts_.clear();
      second_ends_ = now + std::chrono::seconds(1);
    }
    return ++counts_[client] <= kPerSecond;
  }

 private:
  std::chrono::steady_clock::time_point second_ends_;
  std::map<std::string, int> counts_;
};

}  // namespace muster
