#include "scheduler/kube/kubeconfig.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "scheduler/kube/json.h"
#include "test/launcher/process.h"

namespace muster::kube {
namespace {

using Catch::Matchers::ContainsSubstring;

// The cluster is on line 5, and the user on line 7.
std::string config(std::string_view cluster = "server: https://one", std::string_view user = "token: t") {
  return absl::StrCat("current-context: c\ncontexts:\n- {name: c, context: {cluster: k, user: u}}\n",
                      "clusters:\n- {name: k, cluster: {", cluster, "}}\nusers:\n- {name: u, user: {", user,
                      "}}\n");
}

struct Machine {
  std::string write(const std::string& name, std::string_view text) const { return folder.write(name, text); }
  absl::StatusOr<ConnectionSettings> load(const ConnectionFlags& flags = {}) const {
    return load_connection_settings(flags, environment);
  }
  absl::StatusOr<ConnectionSettings> load_text(std::string_view text) const {
    return load({write("config", text)});
  }

  launcher::ScratchFolder folder;
  Environment environment{{{"HOME", folder.path()}}, folder.path() / "account"};
};

TEST_CASE_METHOD(Machine,
                 "the flag beats KUBECONFIG, which beats the pod's account, which beats the home folder") {
  CHECK_THAT(load().status().ToString(), ContainsSubstring("--kubeconfig"));
  CHECK(load({.master = "http://alone"})->server == "http://alone");
  CHECK_FALSE(own_namespace(environment));

  write(".kube/config", config("server: https://home"));
  environment.variables.insert({{"KUBERNETES_SERVICE_HOST", "fd00::1"}, {"KUBERNETES_SERVICE_PORT", "443"}});
  CHECK(load()->server == "https://home");

  environment.variables["KUBECONFIG"] = folder.path() / "mistyped";
  CHECK_THAT(load().status().ToString(), ContainsSubstring("mistyped"));

  const std::string token = write("account/token", "t");
  write("account/ca.crt", "authority");
  write("account/namespace", "team\n");
  CHECK(load()->server == "https://[fd00::1]:443");
  CHECK(load()->token_file == token);
  CHECK(load()->certificate_authority == "authority");
  CHECK(own_namespace(environment) == "team");

  environment.variables["KUBECONFIG"] = write("listed", config("server: https://listed"));
  CHECK(load()->server == "https://listed");

  const std::string flag = write("flag", config("server: https://flag, tls-server-name: name"));
  CHECK(load({flag})->server == "https://flag");
  CHECK_THAT(load({flag + "-missing"}).status().ToString(), ContainsSubstring("flag-missing: No such file"));

  const ConnectionSettings overridden = load({flag, "https://master"}).value();
  CHECK(overridden.server == "https://master");
  CHECK(overridden.tls_server_name.empty());
  CHECK(overridden.token == "t");
}

TEST_CASE_METHOD(Machine,
                 "the first file to name an entry supplies it whole, with paths from its own folder") {
  const std::string token = write("a/token", "t");
  write("b/ca.crt", "authority");
  environment.variables["KUBECONFIG"] = absl::StrCat(
      write("empty", ""), "::", (folder.path() / "missing").string(), ":",
      write("a/config",
            "current-context: ''\nusers: [{name: u, user: {tokenFile: token}}, {name: other, user: "
            "{username: x}}]"),
      ":", write("b/config", config("server: https://b, certificate-authority: ca.crt", "token: hidden")),
      ":", write("c/config", "current-context: ignored"));
  const ConnectionSettings settings = load().value();
  CHECK(settings.server == "https://b");
  CHECK(settings.certificate_authority == "authority");
  CHECK(settings.token_file == token);
  CHECK(settings.token.empty());
}

TEST_CASE_METHOD(Machine, "a kubeconfig reads the same however it was saved") {
  const std::string plain = config("server: https://one, certificate-authority-data: UEVN");
  std::string utf16 = "\xFF\xFE";
  for (const char letter : plain) utf16 += {letter, '\0'};
  for (const std::string& text :
       {"\xEF\xBB\xBF" + plain, absl::StrReplaceAll(plain, {{"\n", "\r\n"}}),
        "---\n---\n" + plain + "---\n# end\n", utf16,
        absl::StrReplaceAll(plain, {{"UEVN", "\"UE\\nVN\\n\""}}),
        std::string(
            R"({"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "k", "user": "u"}}],
          "clusters": [{"name": "k", "cluster": {"server": "https://one", "certificate-authority-data": "UEVN"}}],
          "users": [{"name": "u", "user": {"token": "t", "exec": null}}]})")}) {
    INFO(text);
    const ConnectionSettings settings = load_text(text).value();
    CHECK(settings.server == "https://one");
    CHECK(settings.certificate_authority == "PEM");
    CHECK(settings.token == "t");
  }
}

TEST_CASE_METHOD(Machine, "a bad kubeconfig is refused with its file, line and field") {
  const auto cluster = [](const std::string& more) { return config("server: https://one, " + more); };
  const auto user = [](const std::string& fields) { return config("server: https://one", fields); };
  const std::string exec = "exec: {apiVersion: client.authentication.k8s.io/v1";
  const struct {
    std::string text;
    std::string error;
  } rows[] = {
      {"", "config:1: current-context: missing"},
      {"current-context: x", R"(config:1: current-context: no context is named "x")"},
      {"- a", "config:1: expected a mapping"},
      {"a: b\n c: [", "config:2: malformed YAML"},
      {std::string(100'000, '['), "nested too deeply"},
      {std::string(9 << 20, ' '), "larger than 8 MiB"},
      {config() + config(), "config:8: current-context: given twice"},
      {config() + "---\n" + config(), "config:9: a kubeconfig is one YAML document"},
      {config() + "- {name: u}", R"(config:8: users[1].name: a second user is named "u")"},
      {config(""), "config:5: clusters[0].cluster.server: missing"},
      {config("server: 'https://one:99999'"), "server: the port must be"},
      {config("server: ftp://one"), "server: the scheme ftp is not supported"},
      {config("server: 'https://me:secret@one'"), "server: basic authentication is not supported"},
      {cluster("proxy-url: 'socks5://me:secret@proxy'"), "proxy-url: the scheme socks5 is not supported"},
      {cluster("certificate-authority-data: '*'"), "certificate-authority-data: expected base64"},
      {cluster("certificate-authority-data: UEVN, certificate-authority: ca"),
       "-data: cannot be given together"},
      {cluster("certificate-authority-data: UEVN, insecure-skip-tls-verify: true"),
       "-verify: cannot be given together"},
      {cluster("insecure-skip-tls-verify: perhaps"), "expected true or false"},
      {user("tokenFile: gone"), "config:7: users[0].user.tokenFile: "},
      {user("tokenfile: t"), "tokenfile: must be spelled tokenFile"},
      {user("token: [secret]"), "token: expected a string"},
      {user("<<: {token: secret}"), "merge keys are not supported"},
      {user("client-certificate-data: UEVN"), "client-key: missing"},
      {user("auth-provider: {name: oidc}"), "auth-provider: not supported; use an exec plugin"},
      {user("username: me, password: secret"), "username: basic authentication is not supported"},
      {user("as-groups: [g]"), "as-groups[0]: needs `as`"},
      {user(R"(as: "a\r\nb")"), "as: holds a control character"},
      {user(exec + "}"), "exec.command: missing"},
      {user(exec + "alpha1, command: c}"), "exec.apiVersion: expected"},
      {user(exec + ", command: c, interactiveMode: Always}"), "exec.interactiveMode: "},
  };
  for (const auto& row : rows) {
    CHECK_THAT(load_text(row.text).status().ToString(),
               ContainsSubstring(row.error) && !ContainsSubstring("secret"));
  }
}

TEST_CASE_METHOD(Machine, "an exec plugin is told of its cluster") {
  const ExecPlugin plugin =
      load_text(
          config("server: https://one, extensions: [{name: client.authentication.k8s.io/exec, extension: {n: "
                 "1, s: '1', w: word}}]",
                 "exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: bin/login, args: [a, 2], "
                 "env: [{name: K, value: v}], provideClusterInfo: true}"))
          .value()
          .exec.value();
  CHECK(plugin.command == (folder.path() / "bin/login").string());
  CHECK(plugin.args == std::vector<std::string>{"a", "2"});
  CHECK(plugin.env.at("K") == "v");
  const Json info = Json::parse(plugin.env.at("KUBERNETES_EXEC_INFO")).value();
  CHECK(info["spec"].dump() ==
        R"({"cluster":{"config":{"n":1,"s":"1","w":"word"},"server":"https://one"},"interactive":false})");
}

TEST_CASE_METHOD(Machine, "HTTPS_PROXY applies unless NO_PROXY covers the server") {
  const struct {
    const char* server;
    const char* no_proxy;
    bool proxied;
  } rows[] = {
      {"https://api.example.com", "", true},
      {"http://api.example.com", "", false},
      {"https://127.0.0.1:6443", "", false},
      {"https://localhost", "", false},
      {"https://api.example.com", "*", false},
      {"https://api.example.com", "other, Example.com", false},
      {"https://api.example.com", "ample.com", true},
      {"https://api.example.com", "*.example.com", false},
      {"https://example.com", ".example.com", true},
      {"https://example.com", "example.com:443", false},
      {"https://example.com", "example.com:8443", true},
      {"https://10.96.0.1", "10.96.0.0/12", false},
      {"https://10.112.0.1", "10.96.0.0/12", true},
      {"https://10.96.0.1", "0.1", true},
      {"https://[fd00::1]", "fd00::/8", false},
      {"https://[fd00::1]", "[fd00::1]:443", false},
  };
  environment.variables["https_proxy"] = "proxy:3128";
  for (const auto& row : rows) {
    INFO(row.server << " with NO_PROXY=" << row.no_proxy);
    environment.variables["NO_PROXY"] = row.no_proxy;
    CHECK(load({.master = row.server})->proxy_url == (row.proxied ? "proxy:3128" : ""));
  }
  CHECK(load_text(config("server: https://one, proxy-url: http://own"))->proxy_url == "http://own");
  environment.variables["HTTPS_PROXY"] = "https://proxy";
  CHECK_THAT(load({.master = "https://one"}).status().ToString(),
             ContainsSubstring("HTTPS_PROXY: the scheme https"));
}

}  // namespace
}  // namespace muster::kube
