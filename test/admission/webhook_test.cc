// Registration and certificates, on a virtual clock and against a model of the API server.

#include "scheduler/webhook.h"

#include <algorithm>
#include <deque>
#include <string>

#include <absl/log/log_sink_registry.h>
#include <absl/strings/escaping.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/launcher/authority.h"
#include "test/support/fake_transport.h"
#include "test/support/manual_clock.h"

namespace muster {
namespace {

using Catch::Matchers::ContainsSubstring;
using kube::Json;

constexpr const char* kServiceHost = "muster.kube-system.svc";
constexpr absl::Duration kDay = absl::Hours(24);
const AdmissionRules kOn{{"muster"}, true};

struct Registry : absl::LogSink {
  Registry() {
    absl::AddLogSink(this);
    transport.server = [this](test::FakeTransport::Call& call) { serve(call); };
  }
  ~Registry() override { absl::RemoveLogSink(this); }

  void Send(const absl::LogEntry& entry) override { log.emplace_back(entry.text_message()); }

  void serve(test::FakeTransport::Call& call) {
    const kube::Request& request = call.request;
    if (forbidden.contains(request.method)) return call.reply(403, "forbidden");
    Json sent = Json::parse(request.body).value_or(nullptr);
    const std::string name = request.method == "POST" ? sent["metadata"]["name"].as_string()
                                                      : request.path.substr(request.path.rfind('/') + 1);
    const bool exists = objects.contains(name);
    if (request.method != "POST" && !exists) return call.reply(404);
    if (request.method == "GET") return call.reply(200, objects[name].dump());
    if (request.method == "DELETE") {
      objects.erase(name);
      return call.reply(200);
    }
    if (exists && sent["metadata"]["resourceVersion"] != objects[name]["metadata"]["resourceVersion"])
      return call.reply(409);
    sent["metadata"]["resourceVersion"] = std::to_string(++writes);
    if (adds_a_default) {
      Json hook = sent["webhooks"].items().at(0);
      hook["newField"] = true;
      sent["webhooks"] = Json::Array(1, hook);
    }
    objects[name] = sent;
    call.reply(200, sent.dump());
  }

  Webhook& start(std::optional<AdmissionRules> rules = kOn,
                 WebhookAddress address = webhook_address("", "", "").value()) {
    Webhook& replica = replicas.emplace_back(transport, clock, std::move(address));
    replica.configure("muster", std::move(rules));
    return replica;
  }

  std::vector<PublicCertificate> bundle() const {
    std::string pem;
    const Json& hook = objects.at("muster")["webhooks"].items().at(0);
    REQUIRE(absl::Base64Unescape(hook["clientConfig"]["caBundle"].as_string(), &pem));
    return read_certificates(pem);
  }

  bool trusts(const std::vector<PublicCertificate>& certificates, const Webhook& replica) const {
    const PublicCertificate presented = replica.identity_for(kServiceHost)->certificate;
    return presented.names(kServiceHost) && presented.expires > clock.now() &&
           std::ranges::contains(certificates, presented);
  }

  test::ManualClock clock;
  test::FakeTransport transport{clock};
  std::map<std::string, Json> objects;
  std::string forbidden;  // Methods.
  bool adds_a_default = false;
  int writes = 0;
  std::vector<std::string> log;
  std::deque<Webhook> replicas;
};

TEST_CASE_METHOD(Registry, "replicas renew with no moment at which a lagging API server distrusts one") {
  start();
  start();
  CHECK(replicas[0].is_starting());
  clock.advance(absl::Seconds(1));
  CHECK_FALSE(replicas[0].is_starting());
  const PublicCertificate first = replicas[0].identity_for(kServiceHost)->certificate;
  for (int day = 0; day < 80; day += 8) {
    clock.skip(8 * kDay);
    for (int step = 0; step < 4; ++step) {
      const std::vector<PublicCertificate> read_earlier = bundle();
      clock.advance(absl::Seconds(25));
      for (const Webhook& replica : replicas)
        CHECK((trusts(read_earlier, replica) && trusts(bundle(), replica)));
    }
    CHECK(bundle().size() <= 4);
  }
  CHECK(first.expires < clock.now());
  CHECK_FALSE(std::ranges::contains(bundle(), first));
  CHECK(writes < 25);
}

TEST_CASE_METHOD(Registry,
                 "a certificate that cannot be published is not presented before the old one ends") {
  const Webhook& replica = start();
  clock.settle();
  forbidden = "PUT";
  clock.skip(20 * kDay);
  clock.advance(absl::Minutes(2));
  CHECK(trusts(bundle(), replica));
  clock.skip(60 * kDay);
  forbidden = "";
  clock.advance(absl::Seconds(3));
  CHECK(trusts(bundle(), replica));
}

TEST_CASE_METHOD(Registry, "a replica that keeps crashing neither fills the bundle nor pushes another out") {
  const Webhook& steady = start();
  for (size_t crash = 0; crash < kMaxBundledCertificates + 4; ++crash) {
    start();
    clock.advance(absl::Milliseconds(300));
    replicas.pop_back();
    if (crash + 4 >= kMaxBundledCertificates) CHECK(trusts(bundle(), steady));
  }
  CHECK(bundle().size() == kMaxBundledCertificates);
}

TEST_CASE_METHOD(Registry, "a server that adds to what was written is not fought") {
  adds_a_default = true;
  start();
  start();
  clock.advance(absl::Seconds(10));
  const int settled = writes;
  clock.advance(absl::Seconds(30));
  CHECK(writes == settled);
  CHECK(bundle().size() == 2);
}

TEST_CASE_METHOD(Registry, "a missing permission is one log line, and is picked up once granted") {
  for (const char* method : {"GET", "POST"}) {
    forbidden = method;
    objects.clear();
    log.clear();
    const Webhook& replica = start();
    clock.advance(absl::Minutes(1));
    CHECK_FALSE(replica.is_starting());
    REQUIRE(log.size() == 1);
    CHECK_THAT(log[0],
               ContainsSubstring("grant get, create, update and delete on mutatingwebhookconfigurations"));
    forbidden = "";
    clock.advance(absl::Seconds(3));
    CHECK(trusts(bundle(), replica));
    replicas.clear();
  }
}

TEST_CASE_METHOD(Registry, "a muster that never had admission asks once, and says and removes nothing") {
  SECTION("with no permission") { forbidden = "GET DELETE"; }
  SECTION("with no object") {}
  SECTION("with somebody else's object") { objects["muster"]["metadata"]["name"] = "muster"; }
  CHECK_FALSE(start(std::nullopt).is_starting());
  clock.advance(absl::Hours(2));
  CHECK(transport.count() == 1);
  CHECK(log.empty());
}

TEST_CASE_METHOD(Registry, "the configuration goes when admission does") {
  start();
  clock.settle();
  REQUIRE(objects.contains("muster"));
  SECTION("by a reload") { replicas[0].configure("muster", std::nullopt); }
  SECTION("by a change of name") { replicas[0].configure("renamed", kOn); }
  SECTION("by a rolling update, in which the old replica restores it") {
    start(std::nullopt);
    clock.advance(absl::Seconds(25));
    CHECK(objects.contains("muster"));
    replicas.pop_front();
  }
  clock.advance(absl::Minutes(1));
  CHECK_FALSE(objects.contains("muster"));
  CHECK(objects.contains("renamed") == replicas[0].rules().has_value());
}

TEST_CASE_METHOD(Registry, "a given certificate serves the webhook only if it names the webhook's host") {
  launcher::Authority authority;
  const std::string file = authority.issue_for_server().certificate;
  const PublicCertificate given = read_certificates(launcher::read_file(file)).at(0);
  SECTION("it does, until it ends") {
    WebhookAddress address = webhook_address("", "https://localhost:1", file).value();
    address.given.value().expires = clock.now() + absl::Minutes(5);
    const Webhook& replica = start(kOn, address);
    clock.advance(absl::Minutes(2));
    CHECK(replica.identity_for("localhost") == nullptr);
    CHECK(std::ranges::contains(bundle(), given));
    clock.advance(absl::Minutes(3));
    CHECK(std::ranges::contains(bundle(), replica.identity_for("localhost")->certificate));
  }
  SECTION("it does not") {
    const Webhook& replica = start(kOn, webhook_address("", "", file).value());
    clock.settle();
    CHECK(trusts(bundle(), replica));
    CHECK(replica.identity_for("localhost") == nullptr);
    CHECK(replica.identity_for("") == nullptr);
  }
  SECTION("it does not, and callers of an IP address cannot be told apart") {
    CHECK_THAT(webhook_address("", "https://127.0.0.2", file).status().ToString(),
               ContainsSubstring("is not valid for that address"));
  }
}

TEST_CASE("the webhook's address is a Service or a URL") {
  const struct {
    const char* service;
    const char* url;
    const char* gives;
  } rows[] = {
      {"", "",
       R"(muster.kube-system.svc {"service":{"name":"muster","namespace":"kube-system","path":"/admit","port":10259}})"},
      {"gpu/hook:443", "",
       R"(hook.gpu.svc {"service":{"name":"hook","namespace":"gpu","path":"/admit","port":443}})"},
      {"", "HTTPS://LocalHost/", R"(localhost {"url":"https://localhost:443/admit"})"},
      {"", "https://[::1]:8443/admit", R"(::1 {"url":"https://[::1]:8443/admit"})"},
      {"muster", "", "write NAMESPACE/NAME"},
      {"a/b:0", "", "write NAMESPACE/NAME"},
      {"", "http://localhost", "write https://HOST"},
      {"", "https://localhost/other", "write https://HOST"},
      {"", "https://localhost,DNS:other", "write https://HOST"},
      {"", "https://me:secret@localhost", "is \"...\": write"},
      {"a/b", "https://localhost", "not both"},
  };
  for (const auto& row : rows) {
    const absl::StatusOr<WebhookAddress> address = webhook_address(row.service, row.url, "");
    CHECK_THAT(
        address.ok() ? address->host + " " + address->client_config.dump() : address.status().ToString(),
        ContainsSubstring(row.gives));
  }
}

}  // namespace
}  // namespace muster
