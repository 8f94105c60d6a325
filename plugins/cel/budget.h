// How large, deep and costly a selector may be.
#pragma once

#include <cstddef>

namespace muster::cel {

inline constexpr size_t kMaxBytes = 10 * 1024;
// Bounds every recursion: over the text, over the tree, and over values.
inline constexpr int kMaxDepth = 100;
inline constexpr size_t kMaxSteps = 1'000'000;
// Of a regular expression, with its counted repetitions written out.
inline constexpr size_t kMaxPatternSize = 2000;
// Literal ones in an expression. A few bytes of text can ask for a large one.
inline constexpr size_t kMaxPatterns = 200;

// Bounds the time and memory of one evaluation. Work is paid for before it is done.
class Budget {
 public:
  // Thrown, because unlike an Error it must not be discarded by `&&` or `||`.
  struct Exhausted {};

  void spend(size_t steps) {
    if (steps > left_) throw Exhausted{};
    left_ -= steps;
  }
  void spend_bytes(size_t bytes) { spend(bytes / 10); }

 private:
  size_t left_ = kMaxSteps;
};

}  // namespace muster::cel
