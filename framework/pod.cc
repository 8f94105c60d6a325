#include "framework/pod.h"

#include <algorithm>
#include <array>
#include <utility>

namespace muster {
namespace {

constexpr std::array<std::string_view, 4> kReasons = {"Unschedulable", "WaitingForMembers", "WaitingForQueue",
                                                      "InvalidRequest"};

}  // namespace

std::string_view reason_name(Wait::Reason reason) { return kReasons[std::to_underlying(reason)]; }

std::optional<Wait::Reason> parse_reason(std::string_view text) {
  const auto* found = std::ranges::find(kReasons, text);
  if (found == kReasons.end()) return std::nullopt;
  return static_cast<Wait::Reason>(found - kReasons.begin());
}

}  // namespace muster
