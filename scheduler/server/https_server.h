// A small HTTPS server for probes and metrics. It runs on a thread of its own, so it answers while
// the rest of the process is busy, and it knows no routes: one handler gets every request.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include <absl/status/status.h>

namespace muster {

struct TlsIdentity;

class HttpsServer {
 public:
  struct Options {
    std::string bind_address = "127.0.0.1";  // An IPv4 or IPv6 address.
    std::uint16_t port = 0;                  // 0 takes any free port.
    // PEM files, both or neither. With neither, the server signs its own certificate in memory.
    std::string certificate_file;
    std::string key_file;
    // The time allowed for each of: the handshake, a request's arrival, its reply and sending that.
    std::chrono::milliseconds timeout = std::chrono::seconds(10);
    // One more connection closes the one that has been quiet longest, so idle clients lock nobody out.
    std::size_t max_connections = 128;
    std::uint32_t max_header_bytes = 32 * 1024;  // Beyond it: 431.
    std::uint32_t max_body_bytes = 64 * 1024;    // Beyond it: 413.

    // These two may be left out, and run on the server's thread.
    // Whether a POST to this path may be as large as `max_large_body_bytes`.
    std::function<bool(std::string_view path)> takes_large_body;
    std::uint32_t max_large_body_bytes = 4 * 1024 * 1024;
    // For all large bodies that are on their way. One more closes the connections of the oldest.
    std::uint64_t max_bytes_in_transit = std::uint64_t{64} * 1024 * 1024;
    // What to present to a client that asks for this host, or for none; null for the usual certificate.
    std::function<std::shared_ptr<const TlsIdentity>(std::string_view host)> identity_for;
  };

  struct Request {
    std::string method;
    std::string path;           // As sent, less the query.
    std::string authorization;  // The header's value, or empty.
    std::string query;
    std::map<std::string, std::string> headers;  // By name, in lower case.
    std::string body;
    std::string client;  // Its IP address.
  };

  // Answers one request. It may be called from any thread at any time, even once the server is gone.
  // Only the first call counts, and without one the client gets 503 after `timeout`.
  using Reply = std::function<void(int status, std::string content_type, std::string body)>;

  // Runs on the server's thread, and so must not block. The reply to HEAD is sent without its body.
  using Handler = std::function<void(const Request& request, Reply reply)>;

  HttpsServer(Options options, Handler handler);
  HttpsServer(const HttpsServer&) = delete;
  HttpsServer& operator=(const HttpsServer&) = delete;
  // Closes every connection. The handler is not running, and never runs again, once this returns.
  ~HttpsServer();

  // Starts to listen, or says why it cannot. Call it once.
  absl::Status start();

  // The port in use, after `start` succeeded.
  std::uint16_t port() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace muster
