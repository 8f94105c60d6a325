#include "scheduler/server/https_server.h"

#include <format>
#include <future>
#include <memory>
#include <stdexcept>
#include <string>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/launcher/authority.h"
#include "test/launcher/raw_client.h"

namespace muster {
namespace {

using namespace std::chrono_literals;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::EndsWith;
using Catch::Matchers::StartsWith;
using launcher::RawClient;

constexpr const char* kProbe = "GET /healthz HTTP/1.1\r\nConnection: close\r\n\r\n";

void echo(const HttpsServer::Request& request, const HttpsServer::Reply& reply) {
  if (request.path == "/throw") throw std::runtime_error("the handler failed");
  reply(200, "text/plain", std::format("[{}|{}|{}]", request.method, request.path, request.authorization));
}

// Hands the reply to /later to the test, and echoes other requests.
struct Postponer {
  std::promise<HttpsServer::Reply> promise;

  HttpsServer::Handler handler() {
    return [this](const HttpsServer::Request& request, const HttpsServer::Reply& reply) {
      request.path == "/later" ? promise.set_value(reply) : echo(request, reply);
    };
  }
};

TEST_CASE("the handler sees well-formed requests, and the rest are refused") {
  HttpsServer server({.max_header_bytes = 1000, .max_body_bytes = 1000}, echo);
  REQUIRE(server.start().ok());
  const std::string close = "Connection: close\r\n\r\n";
  const std::string filler(100'000, 'x');
  const struct {
    const char* name;
    std::string request;
    const char* status;
    const char* ending;
  } rows[] = {
      {"query", "GET /readyz?verbose=1 HTTP/1.1\r\n" + close, "200 OK", "[GET|/readyz|]"},
      {"token", "GET / HTTP/1.1\r\nauthorization: Bearer t\r\n" + close, "200 OK", "[GET|/|Bearer t]"},
      {"body", "POST / HTTP/1.1\r\nContent-Length: 2\r\n" + close + "{}", "200 OK", "[POST|/|]"},
      {"HEAD has no body", "HEAD / HTTP/1.1\r\n" + close, "200 OK", "\r\n\r\n"},
      {"HTTP/1.0", "GET / HTTP/1.0\r\n\r\n", "200 OK", "[GET|/|]"},
      {"kept alive", "GET /1 HTTP/1.1\r\n\r\nGET /2 HTTP/1.1\r\n" + close, "200 OK", "[GET|/2|]"},
      {"not HTTP", "hello\r\n\r\n", "400", "Bad Request\n"},
      {"long header", "GET / HTTP/1.1\r\nX: " + filler + "\r\n\r\n", "431", "Too Large\n"},
      {"long body", "POST / HTTP/1.1\r\nContent-Length: 100000\r\n\r\n" + filler, "413", "Too Large\n"},
      {"handler throws", "GET /throw HTTP/1.1\r\n\r\n", "500", "Error\n"},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    CHECK_THAT(RawClient(server.port()).send(row.request).read_to_end(),
               StartsWith(std::string("HTTP/1.1 ") + row.status) && EndsWith(row.ending));
  }
}

TEST_CASE("a reply may come later from another thread, and only the first counts") {
  Postponer postponer;
  HttpsServer server({}, postponer.handler());
  REQUIRE(server.start().ok());
  RawClient patient(server.port());
  patient.send(std::string("GET /later HTTP/1.1\r\n\r\n") + kProbe);
  const HttpsServer::Reply reply = postponer.promise.get_future().get();

  CHECK_THAT(RawClient(server.port()).send(kProbe).read_to_end(), StartsWith("HTTP/1.1 200"));
  reply(403, "text/html", "first");
  reply(500, "text/plain", "second");
  CHECK_THAT(patient.read_to_end(), StartsWith("HTTP/1.1 403") && ContainsSubstring("text/html") &&
                                        ContainsSubstring("first") && !ContainsSubstring("second") &&
                                        EndsWith("[GET|/healthz|]"));
}

TEST_CASE("a reply may outlive the server") {
  Postponer postponer;
  auto server = std::make_unique<HttpsServer>(HttpsServer::Options{}, postponer.handler());
  REQUIRE(server->start().ok());
  RawClient client(server->port());
  client.send("GET /later HTTP/1.1\r\n\r\n");
  const HttpsServer::Reply reply = postponer.promise.get_future().get();
  server.reset();
  reply(200, "text/plain", "too late");
  CHECK(client.read_to_end().empty());
}

TEST_CASE("every step has a deadline") {
  Postponer postponer;
  HttpsServer server({.timeout = 2s}, postponer.handler());
  REQUIRE(server.start().ok());
  RawClient silent(server.port());
  RawClient unfinished(server.port());
  unfinished.send("GET / HT");
  RawClient unanswered(server.port());
  unanswered.send("GET /later HTTP/1.1\r\n\r\n");

  CHECK(silent.read_to_end().empty());
  CHECK(unfinished.read_to_end().empty());
  CHECK_THAT(unanswered.read_to_end(), StartsWith("HTTP/1.1 503"));
}

TEST_CASE("a full server drops its quietest client, but not one that it owes a reply") {
  Postponer postponer;
  HttpsServer server({.timeout = 1h, .max_connections = 3}, postponer.handler());
  REQUIRE(server.start().ok());
  RawClient owed(server.port());
  owed.send("GET /later HTTP/1.1\r\nConnection: close\r\n\r\n");
  const HttpsServer::Reply reply = postponer.promise.get_future().get();
  RawClient quietest(server.port());
  RawClient quiet(server.port());

  CHECK_THAT(RawClient(server.port()).send(kProbe).read_to_end(), StartsWith("HTTP/1.1 200"));
  CHECK(quietest.read_to_end().empty());
  CHECK_THAT(quiet.send(kProbe).read_to_end(), StartsWith("HTTP/1.1 200"));
  reply(200, "text/plain", "worth the wait");
  CHECK_THAT(owed.read_to_end(), EndsWith("worth the wait"));
}

TEST_CASE("the server presents the certificate that it is given") {
  launcher::Authority authority;
  const launcher::KeyPair pair = authority.issue_for_server();
  HttpsServer given({.certificate_file = pair.certificate, .key_file = pair.key}, echo);
  HttpsServer self_signed({}, echo);
  REQUIRE(given.start().ok());
  REQUIRE(self_signed.start().ok());
  CHECK(RawClient(given.port()).handshake(authority.certificate()));
  CHECK_FALSE(RawClient(self_signed.port()).handshake(authority.certificate()));
}

TEST_CASE("PEM files may be saved as Windows editors save them") {
  launcher::Authority authority;
  const launcher::KeyPair pair = authority.issue_for_server();
  const launcher::ScratchFolder folder;
  const auto resave = [&](const std::filesystem::path& file) {
    std::string text = "\xEF\xBB\xBF";
    for (const char byte : launcher::read_file(file)) text += byte == '\n' ? "\r\n" : std::string(1, byte);
    return folder.write(file.filename(), text);
  };
  HttpsServer server({.certificate_file = resave(pair.certificate), .key_file = resave(pair.key)}, echo);
  REQUIRE(server.start() == absl::OkStatus());
  CHECK(RawClient(server.port()).handshake(authority.certificate()));
}

TEST_CASE("the server listens on IPv6") {
  HttpsServer server({.bind_address = "::1"}, echo);
  const absl::Status status = server.start();
  if (absl::IsUnavailable(status)) SKIP("this machine has no IPv6 loopback: " << status);
  REQUIRE(status.ok());
  CHECK_THAT(RawClient(server.port(), "[::1]").send(kProbe).read_to_end(), StartsWith("HTTP/1.1 200"));
}

TEST_CASE("a server that cannot start says why") {
  HttpsServer first({}, echo);
  REQUIRE(first.start().ok());
  launcher::Authority authority;
  const launcher::KeyPair pair = authority.issue_for_server();
  const launcher::KeyPair other = authority.issue_for_server();
  const std::string missing = pair.key.string() + ".missing";
  const struct {
    const char* name;
    HttpsServer::Options options;
    std::string message;
  } rows[] = {
      {"port in use", {.port = first.port()}, std::format("port {}: Address already in use", first.port())},
      {"host name", {.bind_address = "localhost"}, "\"localhost\" is not an IPv4 or IPv6 address"},
      {"no key", {.certificate_file = pair.certificate}, "both"},
      {"missing file", {.certificate_file = pair.certificate, .key_file = missing}, "No such file"},
      {"files swapped", {.certificate_file = pair.key, .key_file = pair.certificate}, "PEM private key"},
      {"key twice", {.certificate_file = pair.key, .key_file = pair.key}, "PEM certificate"},
      {"wrong key", {.certificate_file = pair.certificate, .key_file = other.key}, "is not the key of"},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    CHECK_THAT(HttpsServer(row.options, echo).start().ToString(), ContainsSubstring(row.message));
  }
}

}  // namespace
}  // namespace muster
