// A control plane with its controllers and an audit log, on which releases of the chart really run.
#pragma once

#include <format>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <catch2/catch_test_macros.hpp>

#include "test/chart/helm.h"
#include "test/launcher/objects.h"
#include "test/launcher/scheduler.h"
#include "test/launcher/scripted_server.h"

namespace muster::launcher {

// One pod of a Deployment, run as a process.
struct Replica {
  std::string ns;
  std::string config_map;
  std::filesystem::path mount;  // Where that is written.
  std::uint16_t port = free_port();
  std::unique_ptr<Process> process;

  kube::Response get(const std::string& path, const std::string& token = "") const {
    Client client({.server = std::format("https://127.0.0.1:{}", port),
                   .insecure_skip_tls_verify = true,
                   .token = token});
    return client.send({.path = path}).value_or(kube::Response{});
  }
};

class Site {
  // The API server takes no loopback address for an endpoint, so its connections to the cluster go through a
  // tunnel, which leads each made-up address to a replica.
  void lead_to_replica(const test::ScriptedServer::Peer& peer) {
    const std::string request = peer.read_request();
    int port = 0;
    for (const std::scoped_lock lock(mutex_); const auto& [address, target] : ports_) {
      if (request.contains(address + ":10259")) port = target;
    }
    if (port == 0) return peer.reply("no such replica", 502);
    peer.write("HTTP/1.1 200 Connection established\r\n\r\n");
    peer.tunnel_to(port);
  }

  Command apiserver_flags() const {
    const auto egress = folder_.write("egress.yaml", std::format(R"(
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections: [{{name: cluster, connection: {{proxyProtocol: HTTPConnect, transport: {{uds: {{udsName: "{}"}}}}}}}}]
)",
                                                                 (folder_.path() / "tunnel").string()));
    const auto audit = folder_.write("audit.yaml", R"(
apiVersion: audit.k8s.io/v1
kind: Policy
rules: [{level: Metadata, userGroups: ["system:serviceaccounts"]}]
)");
    return {"--egress-selector-config-file=" + egress.string(), "--audit-policy-file=" + audit.string(),
            "--audit-log-path=" + (folder_.path() / "audit.log").string(),
            "--enable-admission-plugins=NodeRestriction"};
  }

  ScratchFolder folder_;
  std::mutex mutex_;
  std::map<std::string, int> ports_;  // By a pod's or Service's address.
  int replicas_ = 0;
  test::ScriptedServer tunnel_{folder_.path() / "tunnel", std::bind_front(&Site::lead_to_replica, this)};

 public:
  Site() {
    cluster.start_controllers();
    api.create(node({.name = "system", .extra = R"({"spec": {"unschedulable": true}})"}));
  }

  ControlPlane cluster{{.apiserver_flags = apiserver_flags()}};
  Client& api = cluster.api();
  Terminal terminal{cluster.kubeconfig()};

  static std::string succeeds(const Printed& printed) {
    INFO(printed.text);
    REQUIRE(printed.exit_code == 0);
    return printed.text;
  }
  Printed kubectl(Command words) {
    words.insert(words.begin(), tool("kubectl"));
    return terminal.run(std::move(words));
  }
  void apply(const std::string& yaml) {
    succeeds(kubectl({"apply", "--server-side", "-f", terminal.folder.write("objects.yaml", yaml)}));
  }
  void add_restricted_namespace(const std::string& name) {
    Json object = Json::Object{{"apiVersion", "v1"}, {"kind", "Namespace"}};
    object["metadata"]["name"] = name;
    object["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] = "restricted";
    api.create(object);
  }
  void install(const std::string& ns, const std::string& release, const std::string& values) {
    succeeds(terminal.helm({"upgrade", "--install"}, ns, release, values));
  }
  void uninstall(const std::string& ns, const std::string& release) {
    succeeds(terminal.run({tool("helm"), "uninstall", release, "--namespace=" + ns}));
  }

  std::string token_of(const std::string& ns, const std::string& account) {
    const auto reply =
        api.send({.method = "POST",
                  .path = std::format("/api/v1/namespaces/{}/serviceaccounts/{}/token", ns, account),
                  .body = "{}"});
    return parse_json(reply.value().body)["status"]["token"].as_string();
  }

  // Does a kubelet's work for a pod that the Deployment's controllers made and the API server admitted.
  // muster gets that pod's arguments, variables, config and account. Only where it connects and listens is
  // changed.
  Replica start(const std::string& ns, const std::string& deployment) {
    const Json made = pending_pod(ns, deployment);
    const Json& spec = made["spec"];
    const Json& container = spec["containers"].items().at(0);
    Replica replica{.ns = ns,
                    .config_map = spec["volumes"].items().at(0)["configMap"]["name"].as_string(),
                    .mount = folder_.path() / std::format("mount-{}", ++replicas_)};
    refresh_mount(replica);
    const std::string kubeconfig =
        absl::StrReplaceAll(read_file(cluster.kubeconfig()),
                            {{cluster.token(), token_of(ns, spec["serviceAccountName"].as_string())}});

    Command command = {"/usr/bin/env", "-i"};
    for (const Json& entry : container["env"].items())
      command.push_back(entry["name"].as_string() + "=" + entry["value"].as_string());
    command.push_back(muster_program());
    const std::string mount_path = container["volumeMounts"].items().at(0)["mountPath"].as_string();
    for (const Json& argument : container["args"].items())
      command.push_back(absl::StrReplaceAll(argument.as_string(), {{mount_path, replica.mount.string()}}));
    command.insert(command.end(),
                   {"--kubeconfig=" + folder_.write(replica.mount / "kubeconfig", kubeconfig).string(),
                    "--bind-address=127.0.0.1", std::format("--secure-port={}", replica.port)});
    replica.process = cluster.spawn("muster", command);
    for (const char* probe : {"livenessProbe", "readinessProbe"}) {
      const bool passes = eventually([&] {
        return replica.process->exit_code() ||
               replica.get(container[probe]["httpGet"]["path"].as_string()).ok();
      });
      INFO(replica.process->log_tail());
      REQUIRE((passes && !replica.process->exit_code()));
    }
    expose(made, deployment, replica.port);
    return replica;
  }

  void refresh_mount(const Replica& replica) {
    const Json map =
        api.get(std::format("/api/v1/namespaces/{}/configmaps/{}", replica.ns, replica.config_map));
    for (const auto& [file, text] : map["data"].members())
      folder_.write(replica.mount / file, text.as_string());
  }

  // What the audit log holds of an account's requests, each as `CODE VERB RESOURCE[/SUBRESOURCE]`.
  std::set<std::string> requests_of(const std::string& ns, const std::string& account) const {
    std::set<std::string> requests;
    const std::string user = std::format(R"("username":"system:serviceaccount:{}:{}")", ns, account);
    const std::string log = read_file(folder_.path() / "audit.log");
    for (const std::string_view line : absl::StrSplit(log, '\n')) {
      if (!line.contains(user) || !line.contains("responseStatus")) continue;
      const Json event = Json::parse(line).value_or(Json());  // The last line may be half written.
      const std::string& part = event["objectRef"]["subresource"].as_string();
      requests.insert(std::format("{} {} {}{}{}", event["responseStatus"]["code"].as_int(),
                                  event["verb"].as_string(), event["objectRef"]["resource"].as_string(),
                                  part.empty() ? "" : "/", part));
    }
    return requests;
  }
  void check_nothing_forbidden(const std::string& ns, const std::string& account) const {
    INFO(ns << "/" << account);
    // A new leader first renews its Lease one retry period after it made it.
    CHECK(eventually([&] { return requests_of(ns, account).contains("200 update leases"); }));
    for (const std::string& request : requests_of(ns, account)) {
      INFO(request);
      CHECK_FALSE(request.starts_with("403"));
    }
  }

 private:
  Json pending_pod(const std::string& ns, const std::string& deployment) {
    const std::string path = std::format(
        "/api/v1/namespaces/{}/pods?fieldSelector=spec.nodeName%3D&labelSelector=muster.scheduler/"
        "deployment%3D{}",
        ns, deployment);
    Json::Array made;
    REQUIRE(eventually([&] { return !(made = api.list(path)).empty(); }));
    return made.front();
  }

  // Gives the pod an address, and waits until the controllers have put it behind its Service.
  void expose(const Json& made, const std::string& service, int port) {
    const std::string root = "/api/v1/namespaces/" + made["metadata"]["namespace"].as_string();
    const std::string path = root + "/pods/" + made["metadata"]["name"].as_string();
    const std::string address = std::format("192.0.2.{}", replicas_);
    const std::string service_address =
        api.get(root + "/services/" + service)["spec"]["clusterIP"].as_string();
    for (const std::scoped_lock lock(mutex_); const std::string& each : {address, service_address})
      ports_[each] = port;
    api.patch(path + "/status", Json::Object{{"status", Json::Object{{"podIP", address}}}});
    Json binding = parse_json(R"({"target": {"name": "system"}})");
    binding["metadata"]["name"] = made["metadata"]["name"];
    api.send_all({{.method = "POST", .path = path + "/binding", .body = binding.dump()}});
    REQUIRE(eventually([&] {
      // The controller may not have made the object yet.
      const Json endpoints = parse_json(api.send({.path = root + "/endpoints/" + service}).value().body);
      return std::ranges::any_of(endpoints["subsets"].items(), [&](const Json& subset) {
        return subset["addresses"].dump().contains(address);
      });
    }));
  }
};

}  // namespace muster::launcher
