// The real Transport: gives each request a credential and a connection, and pools the idle ones.
#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>

#include <absl/log/log.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "scheduler/kube/connection.h"
#include "scheduler/kube/credentials.h"
#include "scheduler/kube/transport.h"

namespace muster::kube {
namespace {

// Shorter than the idle limits of the API server and of common load balancers, so that we close first.
constexpr absl::Duration kIdleLimit = absl::Seconds(30);

// Waking up costs more CPU than a reply does. So while many requests are out, their replies are left to
// gather for a small part of the time that one takes.
constexpr int kManyRequests = 8;
constexpr int kLingersPerRequest = 8;
constexpr absl::Duration kLongestLinger = absl::Milliseconds(4);

bool is_token(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isgraph);
}
bool is_header_value(std::string_view text) { return std::ranges::none_of(text, absl::ascii_iscntrl); }

class HttpTransport final : public Transport {
 public:
  HttpTransport(EventLoop& loop, Route route, std::string common_headers, ConnectionSettings settings)
      : loop_(loop),
        route_(std::move(route)),
        common_headers_(std::move(common_headers)),
        credentials_(loop, std::move(settings), [this](const auto& fetched) { on_fetched(fetched); }) {}

  // Without credentials loaded, none are sent: nothing secret goes to an http:// server.
  absl::Status load_credentials() { return route_.server.secure ? credentials_.load() : absl::OkStatus(); }

  Handle send(Request request, OnResponse on_response) override {
    return stream(std::move(request), nullptr, std::move(on_response));
  }

  Handle stream(Request request, OnData on_data, OnResponse on_end) override {
    const uint64_t id = next_id_++;
    Call& call = calls_[id];
    call.id = id;
    call.request = std::move(request);
    if (on_data) call.on_data = std::make_shared<OnData>(std::move(on_data));
    call.on_end = std::move(on_end);
    call.began = loop_.elapsed();
    if (!call.on_data) {
      ++requests_out_;
      call.counted = Handle([this] { --requests_out_; });
    }
    call.timer = loop_.after(call.request.timeout, [this, &call] { time_out(call); });

    if (!is_token(call.request.method) || !is_token(call.request.path) ||
        !is_header_value(call.request.content_type)) {
      fail_soon(call, absl::UnavailableError("the request holds a character that is not escaped"));
    } else if (const Credential* credential = credentials_.current()) {
      dispatch(call, *credential);
    } else {
      call.awaits_credential = true;
      credentials_.fetch();
    }
    // The call leaves the map before it is destroyed, since its callbacks may own other Handles.
    return Handle([this, id] { calls_.extract(id); });
  }

 private:
  struct Call {
    uint64_t id = 0;
    Request request;
    std::shared_ptr<OnData> on_data;  // Shared with the connection, since it may cancel the call.
    OnResponse on_end;
    Credential credential;
    std::unique_ptr<Connection> connection;
    Handle timer;
    Handle counted;
    absl::Duration began;
    bool awaits_credential = false;
    bool reused_connection = false;
    bool sent = false;
  };

  struct Idle {
    std::unique_ptr<Connection> connection;
    Handle expiry;
  };

  void on_fetched(const absl::StatusOr<Credential>& fetched) {
    for (auto& [id, call] : calls_) {
      if (!std::exchange(call.awaits_credential, false)) continue;
      fetched.ok() ? dispatch(call, *fetched) : fail_soon(call, fetched.status());
    }
  }

  void dispatch(Call& call, const Credential& credential) {
    call.credential = credential;
    call.connection = take_idle(credential.tls);
    call.reused_connection = call.connection != nullptr;
    call.connection ? write(call) : connect(call);
  }

  // The most recently used goes first, so that those left over from a burst expire.
  std::unique_ptr<Connection> take_idle(const TlsContext& tls) {
    while (!idle_.empty()) {
      std::unique_ptr<Connection> connection =
          std::move(idle_.extract(std::prev(idle_.end())).mapped().connection);
      if (connection->tls() == tls && connection->reusable()) return connection;
    }
    return nullptr;
  }

  void keep_idle(std::unique_ptr<Connection> connection) {
    const uint64_t id = next_id_++;
    idle_[id] = {std::move(connection), loop_.after(kIdleLimit, [this, id] { idle_.erase(id); })};
  }

  void connect(Call& call) {
    call.connection = std::make_unique<Connection>(
        loop_, route_, call.credential.tls,
        [this, &call](absl::Status status) { status.ok() ? write(call) : finish(call, std::move(status)); });
  }

  void write(Call& call) {
    call.sent = true;
    OnData forward;
    if (call.on_data) forward = [on_data = call.on_data](std::string_view bytes) { (*on_data)(bytes); };
    call.connection->exchange(
        serialize(call), std::move(forward),
        [this, &call](absl::StatusOr<Response> result) { on_reply(call, std::move(result)); });
  }

  std::string serialize(const Call& call) const {
    const Request& request = call.request;
    std::string text = absl::StrCat(
        request.method, " ", route_.server.path, request.path, " HTTP/1.1\r\n", common_headers_, "Accept: ",
        request.takes_protobuf ? "application/vnd.kubernetes.protobuf, application/json\r\n"
                               : "application/json, */*\r\n");
    if (!call.credential.token.empty())
      absl::StrAppend(&text, "Authorization: Bearer ", call.credential.token, "\r\n");
    if (!request.body.empty()) absl::StrAppend(&text, "Content-Type: ", request.content_type, "\r\n");
    if (!request.body.empty() || request.method != "GET") {
      absl::StrAppend(&text, "Content-Length: ", request.body.size(), "\r\n");
    }
    absl::StrAppend(&text, "\r\n", request.body);
    return text;
  }

  void on_reply(Call& call, absl::StatusOr<Response> result) {
    if (result.ok()) {
      if (result->status == 401) credentials_.reject(call.credential);
      keep_idle(std::move(call.connection));
      if (requests_out_ >= kManyRequests)
        loop_.linger(std::min((loop_.elapsed() - call.began) / kLingersPerRequest, kLongestLinger));
      return finish(call, std::move(result));
    }
    idle_.clear();  // Whatever broke this connection has probably broken those.
    const bool was_stale = std::exchange(call.reused_connection, false) && !call.connection->reply_started();
    was_stale&& call.request.method == "GET" ? connect(call) : finish(call, std::move(result));
  }

  void time_out(Call& call) {
    if (call.sent) idle_.clear();
    const char* missing = call.awaits_credential ? "no credential for "
                          : call.sent            ? "no reply from "
                                                 : "no connection to ";
    finish(call,
           absl::UnavailableError(absl::StrCat(missing, route_.server.host_and_port(), " in ",
                                               absl::FormatDuration(call.request.timeout))),
           absl::StatusCode::kDeadlineExceeded);
  }

  void fail_soon(Call& call, absl::Status error) {
    call.timer =
        loop_.after(absl::ZeroDuration(), [this, &call, error = std::move(error)] { finish(call, error); });
  }

  // An error takes the code `if_sent` once any attempt has left, so kUnavailable never claims too much.
  void finish(Call& call, absl::StatusOr<Response> result,
              absl::StatusCode if_sent = absl::StatusCode::kUnknown) {
    if (!result.ok() && call.sent) result = absl::Status(if_sent, result.status().message());
    VLOG(6) << call.request.method << " " << absl::CEscape(call.request.path) << ": " << describe(result);
    OnResponse on_end = std::move(call.on_end);
    calls_.extract(call.id);
    on_end(std::move(result));
  }

  EventLoop& loop_;
  const Route route_;
  const std::string common_headers_;
  Credentials credentials_;
  uint64_t next_id_ = 0;
  int requests_out_ = 0;  // Without the streams.
  std::map<uint64_t, Idle> idle_;
  std::map<uint64_t, Call> calls_;
};

absl::Status in_field(std::string_view field, const absl::Status& error) {
  return absl::InvalidArgumentError(absl::StrCat(field, ": ", error.message()));
}

absl::StatusOr<Route> route_of(const ConnectionSettings& settings) {
  const absl::StatusOr<Url> server = parse_server_url(settings.server);
  if (!server.ok()) return in_field("server", server.status());
  Route route{.server = *server,
              .certificate_name = settings.tls_server_name.empty() ? server->host : settings.tls_server_name};
  if (settings.proxy_url.empty()) return route;
  const absl::StatusOr<Url> proxy = parse_proxy_url(settings.proxy_url);
  if (!proxy.ok()) return in_field("proxy-url", proxy.status());
  route.proxy = *proxy;
  return route;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Transport>> make_http_transport(EventLoop& loop, ConnectionSettings settings) {
  absl::StatusOr<Route> route = route_of(settings);
  if (!route.ok()) return route.status();
  std::string headers = absl::StrCat("Host: ", route->server.host_and_port(), "\r\nUser-Agent: muster\r\n");
  for (const auto& [name, value] : settings.headers) {
    if (!is_token(name) || !is_header_value(value)) {
      return absl::InvalidArgumentError("an impersonation field holds a control character");
    }
    absl::StrAppend(&headers, name, ": ", value, "\r\n");
  }
  auto transport =
      std::make_unique<HttpTransport>(loop, *std::move(route), std::move(headers), std::move(settings));
  if (absl::Status status = transport->load_credentials(); !status.ok()) return status;
  return transport;
}

}  // namespace muster::kube
