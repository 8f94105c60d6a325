// The real transport and event loop, against peers that misbehave on cue.
#include <csignal>
#include <latch>

#include <absl/strings/str_replace.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <sys/socket.h>

#include "test/kube/fixtures.h"
#include "test/launcher/authority.h"

namespace muster::kube {
namespace {

using Catch::Matchers::ContainsSubstring;
using test::LiveClient;
using test::ScriptedServer;
using Peer = ScriptedServer::Peer;

void echo(const Peer& peer) {
  for (std::string request; !(request = peer.read_request()).empty();) peer.reply(request);
}

std::string closed_port(const std::string& scheme) {
  return scheme + "://127.0.0.1:" + std::to_string(launcher::free_port());
}

TEST_CASE("a timer that is due does not run once its handle is gone") {
  EventLoop loop;
  std::string ran;
  Handle first;
  Handle second;
  first = loop.after(absl::ZeroDuration(), [&] {
    first.reset();
    second.reset();
    ran += "first";
  });
  second = loop.after(absl::ZeroDuration(), [&] { ran += "second"; });
  const Handle never = loop.after(absl::InfiniteDuration(), [&] { ran += "never"; });
  const Handle last = loop.after(absl::Milliseconds(20), [&] { loop.stop(); });
  CHECK(ran.empty());
  loop.run();
  CHECK(ran == "first");
}

TEST_CASE("another thread's work and a signal both reach the loop") {
  EventLoop loop;
  std::thread::id heard_on;
  loop.on_termination_signal([&] {
    heard_on = std::this_thread::get_id();
    loop.stop();
  });
  const std::jthread other([&] { loop.post([] { std::raise(SIGTERM); }); });
  loop.run();
  CHECK(heard_on == std::this_thread::get_id());
}

TEST_CASE("requests share a connection and carry the path prefix, but no credential over plain HTTP") {
  const ScriptedServer server(echo);
  LiveClient client({.server = server.url() + "/k8s/c-1/", .token = "secret"});
  CHECK_THAT(client.send({.path = "/api?a=b"}).value().body,
             ContainsSubstring("GET /k8s/c-1/api?a=b HTTP/1.1\r\n") &&
                 ContainsSubstring("User-Agent: muster\r\n") && !ContainsSubstring("secret"));
  const std::string body(3 << 20, 'x');
  const std::string patch = client.send({"PATCH", "/x", kMergePatch, body}).value().body;
  CHECK(patch.contains("Content-Type: application/merge-patch+json\r\n"));
  CHECK(patch.ends_with("\r\n\r\n" + body));
  CHECK(server.connections() == 1);
}

TEST_CASE("no request waits behind another") {
  constexpr int kRequests = 50;
  std::latch all_arrived(kRequests);
  const ScriptedServer server([&](const Peer& peer) {
    peer.read_request();
    all_arrived.arrive_and_wait();
    peer.reply("");
  });
  LiveClient client({.server = server.url()});
  int answered = 0;
  std::array<Handle, kRequests> calls;
  for (Handle& call : calls)
    call = client.transport->send({"POST", "/"}, [&](const auto& result) { answered += result.ok(); });
  CHECK(client.run_until([&] { return answered == kRequests; }));
}

TEST_CASE("a reply is read however it is framed, and half of one is no reply") {
  const struct {
    const char* bytes;
    const char* body;
  } rows[] = {
      {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n", "abc"},
      {"HTTP/1.0 200 OK\r\n\r\nuntil the end", "until the end"},
      {"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\na", "a"},
      {"HTTP/1.1 204 No Content\r\n\r\n", ""},
      {"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc", nullptr},
      {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n", nullptr},
      {"SSH-2.0\r\n\r\n", nullptr},
  };
  for (const auto& row : rows) {
    INFO(row.bytes);
    const ScriptedServer server([&](const Peer& peer) {
      peer.read_request();
      for (const char byte : std::string_view(row.bytes)) peer.write({&byte, 1});
    });
    const absl::StatusOr<Response> result = LiveClient({.server = server.url()}).send({.path = "/"});
    CHECK(result.status().code() ==
          (row.body != nullptr ? absl::StatusCode::kOk : absl::StatusCode::kUnknown));
    if (result.ok()) CHECK(result->body == row.body);
  }
}

TEST_CASE("an error says whether the request may have arrived") {
  CHECK(never_sent(LiveClient({.server = closed_port("http")}).send({"POST", "/"}).status()));

  const ScriptedServer silent([](const Peer& peer) {
    while (!peer.read_request().empty()) continue;
  });
  const Request request{.method = "POST", .path = "/", .timeout = absl::Seconds(1)};
  CHECK(absl::IsDeadlineExceeded(LiveClient({.server = silent.url()}).send(request).status()));
  const std::string no_handshake = absl::StrReplaceAll(silent.url(), {{"http", "https"}});
  CHECK(never_sent(
      LiveClient({.server = no_handshake, .insecure_skip_tls_verify = true}).send(request).status()));
  CHECK(never_sent(LiveClient({.server = silent.url()}).send({.path = "/a HTTP/1.1\r\nX: y"}).status()));
}

TEST_CASE("when a kept connection breaks, only a GET is sent again") {
  const ScriptedServer server([](const Peer& peer) {
    peer.read_request();
    peer.reply("");
    peer.read_request();
  });
  LiveClient client({.server = server.url()});
  REQUIRE(client.send({.path = "/"}).ok());
  const std::string method = GENERATE("GET", "POST", "PUT", "DELETE");
  CHECK(client.send({method, "/"}).status().code() ==
        (method == "GET" ? absl::StatusCode::kOk : absl::StatusCode::kUnknown));
  CHECK(server.connections() == (method == "GET" ? 2 : 1));
}

TEST_CASE("a connection that closed while idle is not used") {
  std::atomic<bool> closed = false;
  const ScriptedServer server([&](const Peer& peer) {
    peer.read_request();
    peer.reply("");
    shutdown(peer.socket, SHUT_WR);
    closed = true;
  });
  LiveClient client({.server = server.url()});
  REQUIRE(client.send({"POST", "/"}).ok());
  REQUIRE(client.run_until([&] { return closed.load(); }));
  CHECK(client.send({"POST", "/"}).ok());
}

TEST_CASE("a stream delivers as it goes, and can be cancelled from its own callback") {
  std::atomic<bool> hung_up = false;
  const ScriptedServer server([&](const Peer& peer) {
    peer.read_request();
    peer.write("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n");
    hung_up = peer.read_request().empty();
  });
  LiveClient client({.server = server.url()});
  std::string heard;
  Handle stream;
  stream = client.transport->stream(
      {.path = "/"},
      [&](std::string_view bytes) {
        stream.reset();
        heard += bytes;
      },
      [&](const auto&) { heard += "end"; });
  CHECK(client.run_until([&] { return hung_up.load(); }));
  CHECK(heard == "abc");
}

TEST_CASE("a refused stream gives its whole reply at the end") {
  const ScriptedServer server([](const Peer& peer) {
    peer.read_request();
    peer.write(
        "HTTP/1.1 429 Busy\r\nretry-after: 7\r\nContent-Type: text/plain\r\nContent-Length: 4\r\n\r\nbusy");
  });
  LiveClient client({.server = server.url()});
  Response response;
  const Handle stream = client.transport->stream(
      {.path = "/"}, [](std::string_view) { FAIL_CHECK("data came"); },
      [&](const auto& result) { response = result.value(); });
  REQUIRE(client.run_until([&] { return response.status == 429; }));
  CHECK(response.body == "busy");
  CHECK(response.content_type == "text/plain");
  CHECK(response.retry_after == absl::Seconds(7));
}

TEST_CASE("a proxy's refusal is reported without its password") {
  const ScriptedServer proxy([](const Peer& peer) {
    peer.read_request();
    peer.write("HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n");
  });
  LiveClient client({.server = closed_port("http"),
                     .proxy_url = absl::StrReplaceAll(proxy.url(), {{"//", "//me:secret@"}})});
  const absl::Status error = client.send({.path = "/"}).status();
  CHECK(never_sent(error));
  CHECK_THAT(error.ToString(),
             ContainsSubstring("the proxy answered HTTP 407") && !ContainsSubstring("secret"));
}

TEST_CASE("settings that can never work are refused at once") {
  launcher::Authority authority;
  const launcher::KeyPair one = authority.issue_for_client("one");
  const launcher::KeyPair two = authority.issue_for_client("two");
  const struct {
    ConnectionSettings settings;
    const char* error;
  } rows[] = {
      {{.certificate_authority = "text"}, "authority holds no PEM certificate"},
      {{.proxy_url = "socks5://proxy"}, "proxy-url: the scheme socks5"},
      {{.token = "a\r\nb"}, "one line of ASCII"},
      {{.client_certificate_file = one.certificate, .client_key_file = two.key}, "does not belong"},
      {{.client_certificate_file = one.certificate, .client_key_file = one.certificate},
       "no unencrypted PEM private key"},
      {{.headers = {{"Impersonate-User", "a\nb"}}}, "control character"},
  };
  EventLoop loop;
  for (auto [settings, error] : rows) {
    settings.server = "https://localhost";
    settings.insecure_skip_tls_verify = settings.certificate_authority.empty();
    CHECK_THAT(make_http_transport(loop, settings).status().ToString(), ContainsSubstring(error));
  }
}

TEST_CASE("an exec plugin's failure is named, and nothing is sent") {
  const auto shell = [](const std::string& script) {
    return ExecPlugin{.api_version = "v", .command = "sh", .args = {"-c", script}};
  };
  const struct {
    ExecPlugin plugin;
    const char* error;
  } rows[] = {
      {{.command = "muster-no-such-plugin", .install_hint = "Install it."},
       "No such file or directory. Install it."},
      {shell("exit 3"), "exited with status 3"},
      {shell("echo secret"), "printed no ExecCredential: malformed JSON"},
      {shell(R"(echo '{"kind": "ExecCredential", "apiVersion": "other"}')"), "of apiVersion v"},
      {shell(R"(echo '{"kind": "ExecCredential", "apiVersion": "v"}')"), "neither a token nor a certificate"},
      {shell("yes"), "more than 1 MiB"},
      {{.command = "sleep", .args = {"100"}, .time_limit = absl::Milliseconds(50)}, "did not finish in 50ms"},
  };
  for (const auto& row : rows) {
    LiveClient client({.server = closed_port("https"), .insecure_skip_tls_verify = true, .exec = row.plugin});
    const absl::Status error = client.send({.path = "/"}).status();
    CHECK(never_sent(error));
    CHECK_THAT(error.ToString(), ContainsSubstring(row.error) && !ContainsSubstring("secret"));
  }
}

TEST_CASE("a slow exec plugin does not hold up the loop") {
  LiveClient client({.server = closed_port("https"),
                     .insecure_skip_tls_verify = true,
                     .exec = ExecPlugin{.command = "sleep", .args = {"100"}}});
  CHECK_THAT(client.send({.path = "/", .timeout = absl::Milliseconds(100)}).status().ToString(),
             ContainsSubstring("no credential for"));
}

}  // namespace
}  // namespace muster::kube
