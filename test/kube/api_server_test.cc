// The whole client against a real API server.
#include <set>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <sys/socket.h>

#include "scheduler/kube/leader_election.h"
#include "scheduler/kube/reflector.h"
#include "test/kube/fixtures.h"
#include "test/launcher/control_plane.h"

namespace muster::kube {
namespace {

using Catch::Matchers::ContainsSubstring;
using launcher::kAdmin;
using launcher::kNobody;
using test::LiveClient;

// Starting one takes seconds, so the tests share it.
launcher::ControlPlane& cluster() {
  static launcher::ControlPlane shared({.kubelets = false});
  return shared;
}

ConnectionSettings without_credentials() {
  ConnectionSettings settings = cluster().settings();
  settings.token.clear();
  return settings;
}

absl::StatusOr<Response> review(LiveClient& client) {
  return client.send(
      {.method = "POST", .path = "/apis/authentication.k8s.io/v1/selfsubjectreviews", .body = "{}"});
}

// The user that the server takes the client for, or else what went wrong.
std::string who_is(LiveClient& client) {
  const absl::StatusOr<Response> result = review(client);
  if (!result.ok() || !result->ok()) return describe(result);
  return launcher::parse_json(result->body)["status"]["userInfo"]["username"].as_string();
}

std::string who_is(const ConnectionSettings& settings) {
  LiveClient client(settings);
  return who_is(client);
}

ConnectionSettings with_user(const launcher::ScratchFolder& folder, const Json& user) {
  Json config = launcher::parse_json(launcher::read_file(cluster().kubeconfig()));
  config["users"] = Json::Array{Json::Object{{"name", kAdmin}, {"user", user}}};
  return load_connection_settings({folder.write("config", config.dump())}, {}).value();
}

struct Named {
  ObjectMeta metadata;

  void fields(auto& f) { f("metadata", 1, metadata); }
};

struct Mirror {
  Mirror(LiveClient& client, const Collection& collection)
      : reflector(*client.transport, client.loop, collection,
                  {.convert = [](const Named& object) { return object.metadata.name; },
                   .replace =
                       [this](const std::vector<std::string>& all) {
                         names = {all.begin(), all.end()};
                         ++lists;
                       },
                   .upsert = [this](const std::string& name) { names.insert(name); },
                   .remove = [this](const ObjectMeta& metadata) { names.erase(metadata.name); },
                   .unavailable = [this] { unavailable = true; }}) {}

  std::set<std::string> names;
  int lists = 0;
  bool unavailable = false;
  TypedReflector<Named, std::string> reflector;
};

TEST_CASE("the server's certificate is verified", "[cluster]") {
  ConnectionSettings settings = cluster().settings();
  SECTION("by its IP address") { CHECK(who_is(settings) == kAdmin); }
  SECTION("by its name") {
    settings.server = absl::StrCat("localhost:", cluster().port());
    CHECK(who_is(settings) == kAdmin);
  }
  SECTION("by tls-server-name") {
    settings.tls_server_name = "localhost";
    CHECK(who_is(settings) == kAdmin);
    settings.tls_server_name = "other.example";
    CHECK_THAT(who_is(settings), ContainsSubstring("not trusted for other.example: hostname mismatch"));
    settings.tls_server_name = "127.0.0.9";
    CHECK_THAT(who_is(settings), ContainsSubstring("IP address mismatch"));
  }
  SECTION("against its authority, unless the user opts out") {
    settings.certificate_authority = launcher::read_file(launcher::Authority().certificate());
    CHECK_THAT(who_is(settings), ContainsSubstring("its certificate is not trusted"));
    settings.certificate_authority.clear();
    settings.insecure_skip_tls_verify = true;
    CHECK(who_is(settings) == kAdmin);
  }
}

TEST_CASE("a tunnel through an HTTP proxy carries TLS from end to end", "[cluster]") {
  std::string asked;
  ConnectionSettings settings = cluster().settings();
  {
    const test::ScriptedServer proxy([&](const test::ScriptedServer::Peer& peer) {
      asked = peer.read_request();
      peer.write("HTTP/1.1 200 Connection established\r\n\r\n");
      peer.tunnel_to(cluster().port());
    });
    settings.proxy_url = absl::StrReplaceAll(proxy.url(), {{"//", "//me:p%40ss@"}});
    CHECK(who_is(settings) == kAdmin);
  }
  CHECK(asked.starts_with(absl::StrCat("CONNECT 127.0.0.1:", cluster().port(), " HTTP/1.1\r\n")));
  CHECK_THAT(asked, ContainsSubstring("Proxy-Authorization: Basic bWU6cEBzcw==\r\n") &&
                        !ContainsSubstring(settings.token));
}

TEST_CASE("impersonation reaches the server", "[cluster]") {
  const launcher::ScratchFolder folder;
  LiveClient client(
      with_user(folder, Json::Object{{"token", cluster().token()},
                                     {"as", "alice"},
                                     {"as-uid", "7"},
                                     {"as-groups", Json::Array{"ml"}},
                                     {"as-user-extra", Json::Object{{"example.com/k", Json::Array{"v"}}}}}));
  CHECK(
      launcher::parse_json(review(client).value().body)["status"]["userInfo"].dump() ==
      R"({"extra":{"example.com/k":["v"]},"groups":["ml","system:authenticated"],"uid":"7","username":"alice"})");
}

TEST_CASE("rotated token and certificate files are picked up", "[cluster]") {
  const launcher::ScratchFolder folder;
  const auto issue = [&](const std::string& user) {
    const launcher::KeyPair pair = cluster().authority().issue_for_client(user);
    folder.write("tls.crt", launcher::read_file(pair.certificate));
    folder.write("tls.key", launcher::read_file(pair.key));
  };
  issue("alice");
  folder.write("token", "expired");
  folder.write("ca.crt", cluster().settings().certificate_authority);
  const Environment pod{{{"KUBERNETES_SERVICE_HOST", "127.0.0.1"},
                         {"KUBERNETES_SERVICE_PORT", std::to_string(cluster().port())}},
                        folder.path()};
  LiveClient by_token(load_connection_settings({}, pod).value());
  LiveClient by_certificate(
      with_user(folder, Json::Object{{"client-certificate", "tls.crt"}, {"client-key", "tls.key"}}));
  CHECK(who_is(by_certificate) == "alice");

  CHECK_THAT(who_is(by_token), ContainsSubstring("HTTP 401"));
  folder.write("token", cluster().token(kAdmin) + "\r\n");
  CHECK(who_is(by_token) == kAdmin);

  LiveClient by_vanishing_token(with_user(
      folder, Json::Object{{"tokenFile", folder.write("vanishing", cluster().token(kAdmin)).string()}}));
  std::filesystem::remove(folder.path() / "vanishing");
  folder.write("token", cluster().token(kNobody));
  issue("bob");
  by_token.run_for(absl::Seconds(10));
  CHECK(who_is(by_token) == kNobody);
  CHECK(who_is(by_certificate) == "bob");
  CHECK(who_is(by_vanishing_token) == kAdmin);
}

TEST_CASE("an exec plugin's credential is kept until it expires or is refused", "[cluster]") {
  const launcher::ScratchFolder folder;
  const std::string version = "client.authentication.k8s.io/v1";
  const auto will_print = [&](const Json::Object& status) {
    folder.write(
        "credential",
        Json(Json::Object{{"apiVersion", version}, {"kind", "ExecCredential"}, {"status", status}}).dump());
  };
  ConnectionSettings settings = without_credentials();
  settings.exec = ExecPlugin{version,
                             "sh",
                             {"-c", R"(cd "$FOLDER" && printf x >> runs && cat credential)"},
                             {{"FOLDER", folder.path()}}};
  LiveClient client(settings);

  will_print({{"token", "revoked"}});
  const Handle sharing_the_run = client.transport->send({.path = "/version"}, [](const auto&) {});
  CHECK_THAT(who_is(client), ContainsSubstring("HTTP 401"));
  will_print({{"token", cluster().token(kNobody)}, {"expirationTimestamp", "2001-01-01T00:00:00Z"}});
  CHECK(who_is(client) == kNobody);

  const launcher::KeyPair pair = cluster().authority().issue_for_client("carol");
  will_print({{"clientCertificateData", launcher::read_file(pair.certificate)},
              {"clientKeyData", launcher::read_file(pair.key)}});
  CHECK(who_is(client) == "carol");
  CHECK(who_is(client) == "carol");
  CHECK(launcher::read_file(folder.path() / "runs") == "xxx");

  settings.token = cluster().token(kAdmin);
  CHECK(who_is(settings) == kAdmin);
}

TEST_CASE("a paged list and its watch survive a restart of the API server", "[cluster]") {
  const std::string path = "/api/v1/namespaces/default/configmaps";
  const auto config_map = [](const std::string& name) -> Json {
    return Json::Object{
        {"apiVersion", "v1"}, {"kind", "ConfigMap"}, {"metadata", Json::Object{{"name", name}}}};
  };
  std::vector<Json> objects{config_map("unselected")};
  while (objects.size() <= 520) objects.push_back(config_map(absl::StrCat("c", objects.size())));
  cluster().api().create_all(objects);

  LiveClient client(cluster().settings());
  const Mirror mirror(client, {path, "metadata.name!=unselected"});
  REQUIRE(client.run_until([&] { return mirror.lists == 1; }));
  CHECK(mirror.names.size() == 520);
  cluster().api().create(config_map("before"));
  cluster().api().remove(path + "/c1");
  REQUIRE(client.run_until([&] { return mirror.names.contains("before") && !mirror.names.contains("c1"); }));
  CHECK(mirror.lists == 1);

  cluster().stop_apiserver();
  client.run_for(absl::Seconds(1));
  CHECK(mirror.names.size() == 520);
  cluster().start_apiserver();
  cluster().api().remove(path + "/c2");
  REQUIRE(client.run_until([&] { return !mirror.names.contains("c2"); }));
  cluster().api().create(config_map("after"));
  REQUIRE(client.run_until([&] { return mirror.names.contains("after"); }));
  CHECK(mirror.names.size() == 520);
}

TEST_CASE("a watch that is cut goes on where it was, with no new list", "[cluster]") {
  std::atomic<int> latest_socket = -1;
  const test::ScriptedServer proxy([&](const test::ScriptedServer::Peer& peer) {
    latest_socket = peer.socket;
    peer.read_request();
    peer.write("HTTP/1.1 200 Connection established\r\n\r\n");
    peer.tunnel_to(cluster().port());
  });
  const auto create = [](const char* name) {
    cluster().api().create(
        Json::Object{{"apiVersion", "v1"}, {"kind", "Secret"}, {"metadata", Json::Object{{"name", name}}}});
  };
  ConnectionSettings settings = cluster().settings();
  settings.proxy_url = proxy.url();
  LiveClient client(settings);
  const Mirror mirror(client, {"/api/v1/namespaces/default/secrets"});
  REQUIRE(client.run_until([&] { return mirror.lists == 1; }));
  create("before");
  REQUIRE(client.run_until([&] { return mirror.names.contains("before"); }));

  shutdown(latest_socket, SHUT_RDWR);
  create("meanwhile");
  CHECK(client.run_until([&] { return mirror.names.contains("meanwhile"); }));
  CHECK(mirror.lists == 1);
}

TEST_CASE("an optional kind is read once it is granted", "[cluster]") {
  LiveClient client(cluster().settings(kNobody));
  const Mirror mirror(client, {.path = "/apis/scheduling.k8s.io/v1/priorityclasses", .optional = true});
  REQUIRE(client.run_until([&] { return mirror.unavailable; }));
  cluster().api().create(launcher::parse_json(R"({"apiVersion": "rbac.authorization.k8s.io/v1",
      "kind": "ClusterRoleBinding", "metadata": {"name": "grant"}, "subjects": [{"kind": "User", "name": "nobody"}],
      "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}})"));
  CHECK(client.run_until([&] { return mirror.names.contains("system-node-critical"); }));
}

TEST_CASE("a real Lease is created, renewed, released and taken over", "[cluster]") {
  LiveClient client(cluster().settings());
  std::string heard;
  const auto campaign = [&](const std::string& identity) {
    return LeaderElection(
        *client.transport, client.loop,
        {"test", "default", identity, absl::Hours(1), absl::Minutes(1), absl::Seconds(1)},
        [&heard, identity] { heard += identity; }, [&heard] { heard += "lost"; });
  };
  const auto spec = [] {
    return Json(cluster().api().get("/apis/coordination.k8s.io/v1/namespaces/default/leases/test")["spec"]);
  };
  LeaderElection a = campaign("a");
  REQUIRE(client.run_until([&] { return a.is_leader(); }));
  const LeaderElection b = campaign("b");
  CHECK(client.run_until([&] { return spec()["renewTime"] != spec()["acquireTime"]; }));
  CHECK(heard == "a");

  a.release([] {});
  REQUIRE(client.run_until([&] { return b.is_leader(); }));
  CHECK(heard == "ab");
  CHECK(spec()["leaseTransitions"].as_int() == 1);
}

}  // namespace
}  // namespace muster::kube
