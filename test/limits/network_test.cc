// The limits on requests to the HTTPS port, and on what servers and programs answer.

#include <deque>

#include "scheduler/controllers/peer_transport.h"
#include "scheduler/kube/blocking_client.h"
#include "scheduler/kube/exec_plugin.h"
#include "scheduler/kube/reflector.h"
#include "scheduler/server/https_server.h"
#include "scheduler/server/rate_limit.h"
#include "test/launcher/raw_client.h"
#include "test/launcher/scripted_server.h"
#include "test/limits/limit.h"

namespace muster::limits {
namespace {

using launcher::RawClient;
using test::ScriptedServer;

// With the daemon's limits.
struct Port {
  Port() { std::ignore = server.start(); }

  RawClient connect() const { return RawClient(server.port()); }
  static std::string verdict(RawClient& client) {
    const std::string reply = client.read_to_end();
    return reply.starts_with("HTTP/1.1 200") ? "" : reply.empty() ? "dropped" : reply;
  }
  std::string ask(const std::string& request) const { return verdict(connect().send(request)); }

  HttpsServer server{
      {.takes_large_body = [](std::string_view path) { return path == "/large"; }},
      [](const HttpsServer::Request&, const HttpsServer::Reply& reply) { reply(200, "text/plain", ""); }};
};

std::string post_head(const char* path, size_t size) {
  return absl::StrCat("POST ", path, " HTTP/1.1\r\nContent-Length: ", size, "\r\n\r\n");
}

// What becomes of the first of `count` clients that have yet to send their body's last byte.
std::string first_of_stalled(size_t count, size_t body_bytes) {
  const Port port;
  std::deque<RawClient> clients;
  for (size_t i = 0; i < count; ++i)
    clients.emplace_back(port.connect())
        .send(post_head("/large", body_bytes) + std::string(body_bytes - 1, 'x'));
  // Once the last has its answer, the server has heard of all.
  const std::string last = Port::verdict(clients.back().send("x"));
  return last + Port::verdict(clients.front().send("x"));
}

TEST_CASE("requests are limited in size, number and rate") {
  try_both_sides({
      {"headers", 32 * kKiB, "431",
       [](size_t n) { return Port().ask(padded("GET / HTTP/1.0\r\nX: ", n - 4, 'x') + "\r\n\r\n"); }},
      {"a body", 64 * kKiB, "413",
       [](size_t n) { return Port().ask(post_head("/", n) + std::string(n, 'x')); }},
      {"a large body", 4 * kMiB, "413",
       [](size_t n) { return Port().ask(post_head("/large", n) + std::string(n, 'x')); }},
      {"connections", 128, "dropped", [](size_t n) { return first_of_stalled(n, 1); }},
      {"large bodies at once", 16, "dropped", [](size_t n) { return first_of_stalled(n, 4 * kMiB); }},
      {"requests in a second", 500, "refused",
       [](size_t n) -> std::string {
         RateLimit limit;
         const std::chrono::steady_clock::time_point now;
         bool admitted = true;
         for (size_t i = 0; i < n; ++i) admitted = limit.admits("a", now + std::chrono::milliseconds(i));
         if (!limit.admits("b", now) || !limit.admits("a", now + std::chrono::seconds(1)))
           return "others suffer";
         return admitted ? "" : "refused";
       }},
  });
}

void send_filler(const ScriptedServer::Peer& peer, size_t bytes) {
  const std::string block(kMiB, ' ');
  for (size_t sent = 0; sent < bytes; sent += kMiB)
    peer.write(std::string_view(block).substr(0, bytes - sent));
}

ScriptedServer replying_with(size_t bytes) {
  return ScriptedServer([bytes](const ScriptedServer::Peer& peer) {
    std::ignore = peer.read_request();
    peer.write(absl::StrCat("HTTP/1.1 200 OK\r\nContent-Length: ", bytes, "\r\n\r\n"));
    send_filler(peer, bytes);
  });
}

struct Named {
  kube::ObjectMeta metadata;

  void fields(auto& f) { f("metadata", 1, metadata); }
};

// A watch that refuses its event starts again, and is then sent a deletion.
std::string watch_event_of(size_t bytes) {
  std::atomic<int> watches = 0;
  const ScriptedServer server([&](const ScriptedServer::Peer& peer) {
    std::string request;
    while (!(request = peer.read_request()).empty() && !request.contains("watch=1"))
      peer.reply(R"({"metadata": {"resourceVersion": "1"}})");
    if (request.empty()) return;
    const std::string event = absl::StrCat(R"({"type": ")", watches++ == 0 ? "ADDED" : "DELETED",
                                           R"(", "object": {"metadata": {"resourceVersion": "2"}}})");
    peer.write("HTTP/1.1 200 OK\r\n\r\n" + event);
    if (watches == 1) send_filler(peer, bytes - event.size() - 1);
    peer.write("\n");
  });
  kube::EventLoop loop;
  const auto transport = kube::make_http_transport(loop, {.server = server.url()}).value();
  bool taken = false;
  const kube::TypedReflector<Named> reflector(*transport, loop, {.path = "/things"},
                                              {.replace = [](const std::vector<Named>&) {},
                                               .upsert = [&](const Named&) { taken = true; },
                                               .remove = [&](const kube::ObjectMeta&) { loop.stop(); }});
  loop.run();
  return taken ? "" : "refused";
}

TEST_CASE("answers are limited in size") {
  try_both_sides({
      {"a watch event", 64 * kMiB, "refused", watch_event_of},
      {"an extender's or a metrics server's", 16 * kMiB, "larger than 16 MiB",
       [](size_t n) {
         const ScriptedServer server = replying_with(n);
         kube::EventLoop loop;
         PeerTransport transport(loop, {.url = server.url()});
         absl::Status status;
         const kube::Handle pending =
             transport.send({.path = "/"}, [&](const absl::StatusOr<kube::Response>& reply) {
               status = reply.status();
               loop.stop();
             });
         loop.run();
         return complaint(status);
       }},
      {"a credential plugin's", kMiB, "1 MiB",
       [](size_t n) {
         const std::string credential =
             R"({"apiVersion": "v", "kind": "ExecCredential", "status": {"token": "t"}})";
         return complaint(
             kube::run_exec_plugin(
                 {.api_version = "v", .command = "printf", .args = {absl::StrCat("%", n, "s"), credential}},
                 {})
                 .status());
       }},
  });
}

TEST_CASE("the API server's reply is limited in size", "[.large]") {
  try_both_sides({{"a reply", 1024 * kMiB, "body limit",
                   [](size_t n) {
                     const ScriptedServer server = replying_with(n);
                     return complaint(
                         kube::BlockingClient::open({.server = server.url()})->send({.path = "/"}).status());
                   },
                   3584 * kMiB}});
}

}  // namespace
}  // namespace muster::limits
