// A Kubernetes quantity such as `250m`, `1.5Gi` or `1e3`, held exactly.
#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

namespace muster {

using Int128 = __int128_t;

// What an amount too large to count becomes. A request of this size fits no node.
inline constexpr int64_t kUncountable = std::numeric_limits<int64_t>::max();

// The plain cast is a call into the compiler's library.
inline double to_double(Int128 amount) {
  const auto narrow = static_cast<int64_t>(amount);
  return narrow == amount ? static_cast<double>(narrow) : static_cast<double>(amount);
}

inline constexpr int64_t kMebibyte = 1 << 20;

class Quantity {
 public:
  static constexpr int64_t kNanosPerUnit = 1'000'000'000;

  Quantity() = default;

  // Null if `text` is no quantity. Rounds away from zero to a billionth, and saturates at 2^63 - 1.
  static std::optional<Quantity> parse(std::string_view text);

  static Quantity whole(int64_t units) { return Quantity(Int128{units} * kNanosPerUnit); }

  Int128 nanos() const { return nanos_; }
  // Both round up and saturate.
  int64_t units() const;
  int64_t millis() const;

  Quantity& operator+=(Quantity other) {
    nanos_ += other.nanos_;
    return *this;
  }
  friend Quantity operator+(Quantity a, Quantity b) { return a += b; }
  friend Quantity operator-(Quantity a, Quantity b) { return Quantity(a.nanos_ - b.nanos_); }
  auto operator<=>(const Quantity&) const = default;

 private:
  explicit Quantity(Int128 nanos) : nanos_(nanos) {}

  Int128 nanos_ = 0;
};

}  // namespace muster
