#include "scheduler/kube/transport.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <boost/url/encode.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

#include "scheduler/kube/wire.h"

namespace muster::kube {
namespace {

// A proxy's error page can be long, and no reply may forge a log line.
std::string one_line(std::string_view text) {
  constexpr size_t kMaxLength = 2000;
  std::string line(absl::StripAsciiWhitespace(text).substr(0, kMaxLength));
  std::ranges::replace_if(line, absl::ascii_iscntrl, ' ');
  return line;
}

}  // namespace

bool Refusal::has_cause(std::string_view cause) const { return std::ranges::contains(causes, cause); }

Refusal refusal(const Response& response) {
  const ApiStatus status = decode<ApiStatus>(response).value_or(ApiStatus{});
  Refusal result{.message = one_line(status.message.empty() ? response.body : status.message),
                 .reason = status.reason};
  if (result.message.empty()) result.message = "the server gave no reason";
  for (const ApiStatus::Cause& cause : status.details.causes) result.causes.push_back(cause.reason);
  return result;
}

std::string describe(const absl::StatusOr<Response>& result) {
  if (!result.ok()) return one_line(result.status().message());
  if (result->ok()) return absl::StrCat("HTTP ", result->status);
  return absl::StrCat("HTTP ", result->status, ": ", refusal(*result).message);
}

std::string url_escape(std::string_view text) {
  return boost::urls::encode(text, boost::urls::unreserved_chars);
}

}  // namespace muster::kube
