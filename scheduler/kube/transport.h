// Requests to the API server, behind an interface so that a model can stand in for it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "scheduler/kube/clock.h"

namespace muster::kube {

inline constexpr const char* kJson = "application/json";
inline constexpr const char* kMergePatch = "application/merge-patch+json";
inline constexpr const char* kStrategicMergePatch = "application/strategic-merge-patch+json";

struct Request {
  std::string method = "GET";
  std::string path;                  // With its query, already escaped.
  std::string content_type = kJson;  // Sent only with a body.
  std::string body;
  absl::Duration timeout = absl::Seconds(30);  // From the call to the reply's last byte.
  bool takes_protobuf = false;                 // The reply may be in that encoding, if the kind has it.
};

struct Response {
  int status = 0;
  std::string content_type;
  std::string body;
  std::optional<absl::Duration> retry_after;

  bool ok() const { return status >= 200 && status < 300; }
};

// Any HTTP reply is a Response, whatever its status. An error means that no whole reply came:
//   kUnavailable       the request surely never left
//   kDeadlineExceeded  it timed out, and may have arrived or may yet
//   kUnknown           the connection broke, and it may have arrived or may yet
using OnResponse = std::move_only_function<void(absl::StatusOr<Response>)>;
using OnData = std::move_only_function<void(std::string_view)>;

inline bool never_sent(const absl::Status& error) { return absl::IsUnavailable(error); }

class Transport {
 public:
  virtual ~Transport() = default;

  // Starts the request at once: there is no queue, so callers bound their own concurrency. Only a
  // GET is ever resent. Cancelling does not recall a request that has left.
  virtual Handle send(Request request, OnResponse on_response) = 0;

  // Like send(), but the body of a 2xx reply goes to `on_data` as it arrives, cut anywhere, and
  // `on_end` then gets a Response with no body. Any other reply goes whole to `on_end`.
  virtual Handle stream(Request request, OnData on_data, OnResponse on_end) = 0;
};

// Why the server refused a request, from its Status object or its plain text.
struct Refusal {
  std::string message;              // One line, never empty.
  std::string reason;               // Such as "Conflict". Empty if the body is no Status.
  std::vector<std::string> causes;  // Such as "DisruptionBudget".

  bool has_cause(std::string_view cause) const;
};
Refusal refusal(const Response& response);

// One line for a log: "HTTP 409: <message>", or why no reply came.
std::string describe(const absl::StatusOr<Response>& result);

// Escapes one path segment or query value.
std::string url_escape(std::string_view text);

class EventLoop;
struct ConnectionSettings;

// HTTP/1.1 over a pool of kept-alive connections. It must not outlive `loop`. Fails on settings that
// can never work, such as a malformed URL or certificate; it does not connect yet.
absl::StatusOr<std::unique_ptr<Transport>> make_http_transport(EventLoop& loop, ConnectionSettings settings);

}  // namespace muster::kube
