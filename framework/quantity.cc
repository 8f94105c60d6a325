#include "framework/quantity.h"

#include <algorithm>
#include <string>

#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

namespace muster {
namespace {

constexpr Int128 kMaxNanos = Int128{kUncountable} * Quantity::kNanosPerUnit;
constexpr std::string_view kDigits = "0123456789";

// A suffix multiplies by 10^tens * 1024^kibis.
struct Scale {
  int64_t tens = 0;
  int kibis = 0;
};

std::optional<Scale> parse_suffix(std::string_view suffix) {
  if (suffix.empty()) return Scale{};
  if (suffix.size() == 1) {
    const size_t index = std::string_view("num kMGTPE").find(suffix[0]);
    if (index == std::string_view::npos || suffix == " ") return std::nullopt;
    return Scale{.tens = 3 * (static_cast<int>(index) - 3)};
  }
  if (const size_t index = std::string_view("KMGTPE").find(suffix[0]);
      index != std::string_view::npos && suffix.substr(1) == "i") {
    return Scale{.kibis = static_cast<int>(index) + 1};
  }
  int32_t exponent = 0;
  if ((suffix[0] != 'e' && suffix[0] != 'E') || suffix.find_first_not_of("+-0123456789", 1) != suffix.npos ||
      !absl::SimpleAtoi(suffix.substr(1), &exponent)) {
    return std::nullopt;
  }
  return Scale{.tens = exponent};
}

std::string_view consume_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of(kDigits));
  text.remove_prefix(digits.size());
  return digits;
}

// On decimal digits, because a long fraction times 1024^6 overflows any integer before it is rounded.
void multiply_by_1024(std::string& digits) {
  int carry = 0;
  for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit) {
    carry += (*digit - '0') * 1024;
    *digit = kDigits[carry % 10];
    carry /= 10;
  }
  digits.insert(0, std::to_string(carry));
}

// digits * 10^tens, rounded up and saturated.
Int128 scaled(std::string_view digits, int64_t tens) {
  const size_t kept = std::clamp<int64_t>(std::ssize(digits) + tens, 0, std::ssize(digits));
  Int128 value = 0;
  for (char digit : digits.substr(0, kept)) value = std::min(value * 10 + (digit - '0'), kMaxNanos);
  if (digits.find_first_not_of('0', kept) != std::string_view::npos) ++value;
  for (; tens > 0 && value != 0 && value < kMaxNanos; --tens) value *= 10;
  return std::min(value, kMaxNanos);
}

int64_t divide_up(Int128 nanos, int64_t divisor) {
  const Int128 quotient = nanos / divisor + (nanos % divisor > 0 ? 1 : 0);
  return static_cast<int64_t>(std::clamp<Int128>(quotient, -kUncountable, kUncountable));
}

}  // namespace

std::optional<Quantity> Quantity::parse(std::string_view text) {
  const bool negative = absl::ConsumePrefix(&text, "-");
  if (!negative) absl::ConsumePrefix(&text, "+");
  std::string digits(consume_digits(text));
  const std::string_view fraction = absl::ConsumePrefix(&text, ".") ? consume_digits(text) : "";
  digits += fraction;
  const std::optional<Scale> scale = parse_suffix(text);
  if (digits.empty() || !scale) return std::nullopt;
  for (int i = 0; i < scale->kibis; ++i) multiply_by_1024(digits);
  const Int128 nanos = scaled(digits, scale->tens + 9 - std::ssize(fraction));
  return Quantity(negative ? -nanos : nanos);
}

int64_t Quantity::units() const { return divide_up(nanos_, kNanosPerUnit); }

int64_t Quantity::millis() const { return divide_up(nanos_, kNanosPerUnit / 1000); }

}  // namespace muster
