#include "test/launcher/control_plane.h"

#include <algorithm>
#include <format>
#include <random>
#include <stdexcept>

namespace muster::launcher {
namespace {

constexpr const char* kTokenFile = "tokens.csv";

// Other users of the machine can reach loopback too.
std::string random_token() {
  std::random_device random;
  return std::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

Json named(const std::string& name, const std::string& key, Json::Object value) {
  return Json::Array{Json::Object{{"name", name}, {key, std::move(value)}}};
}

}  // namespace

ControlPlane::ControlPlane(ControlPlaneOptions options) : options_(std::move(options)) {
  write_credentials();
  start_etcd();
  api_.emplace(settings());
  start_apiserver();
  if (options_.kubelets) kubelets_.emplace(settings());
}

std::string ControlPlane::url() const { return std::format("https://127.0.0.1:{}", port_); }

std::filesystem::path ControlPlane::kubeconfig(const std::string& user) const {
  std::string name = user + ".kubeconfig";
  std::ranges::replace(name, ':', '-');  // $KUBECONFIG is a list, separated by colons.
  return folder_.path() / name;
}

kube::ConnectionSettings ControlPlane::settings(const std::string& user) const {
  return {.origin = "the launcher",
          .server = url(),
          .certificate_authority = read_file(authority_.certificate()),
          .token = token(user)};
}

void ControlPlane::write_credentials() {
  std::string token_lines;
  for (const std::string user : {kAdmin, kKubeScheduler, kNobody}) {
    const std::string& token = tokens_[user] = random_token();
    token_lines += std::format("{0},{1},{1}{2}\n", token, user, user == kAdmin ? ",system:masters" : "");

    Json config = Json::Object{{"apiVersion", "v1"}, {"kind", "Config"}, {"current-context", "muster"}};
    config["clusters"] =
        named("muster", "cluster",
              {{"server", url()}, {"certificate-authority", authority_.certificate().string()}});
    config["users"] = named(user, "user", {{"token", token}});
    config["contexts"] = named("muster", "context", {{"cluster", "muster"}, {"user", user}});
    folder_.write(kubeconfig(user), config.dump());
  }
  folder_.write(kTokenFile, token_lines);
}

void ControlPlane::start_etcd() {
  etcd_url_ = std::format("http://127.0.0.1:{}", free_port());
  const std::string peer = std::format("http://127.0.0.1:{}", free_port());
  etcd_.emplace(Command{tool("etcd"), "--data-dir=" + (folder_.path() / "etcd").string(), "--unsafe-no-fsync",
                        "--listen-client-urls=" + etcd_url_, "--advertise-client-urls=" + etcd_url_,
                        "--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer,
                        "--initial-cluster=default=" + peer},
                folder_.path() / "etcd.log");
}

Command ControlPlane::apiserver_command() const {
  Command command = {
      tool("kube-apiserver"),
      "--etcd-servers=" + etcd_url_,
      "--bind-address=127.0.0.1",
      std::format("--secure-port={}", port_),
      // Loopback can be advertised only if no Endpoints object is kept for it.
      "--advertise-address=127.0.0.1",
      "--endpoint-reconciler-type=none",
      "--service-cluster-ip-range=10.0.0.0/24",
      "--tls-cert-file=" + serving_.certificate.string(),
      "--tls-private-key-file=" + serving_.key.string(),
      "--client-ca-file=" + authority_.certificate().string(),
      "--token-auth-file=" + (folder_.path() / kTokenFile).string(),
      "--authorization-mode=RBAC",
      "--service-account-issuer=https://127.0.0.1",
      "--service-account-key-file=" + token_signer_.certificate.string(),
      "--service-account-signing-key-file=" + token_signer_.key.string(),
      // Both count on controllers: one to make service accounts, the other to untaint new nodes.
      "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
      "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
  };
  command.append_range(options_.apiserver_flags);
  return command;
}

void ControlPlane::start_apiserver() {
  apiserver_.emplace(apiserver_command(), folder_.path() / "kube-apiserver.log");
  const auto answers = [this](const char* path) {
    const auto response = api_->send({.path = path, .timeout = absl::Seconds(3)});
    return response.ok() && response->ok();
  };
  const auto is_ready = [&] {
    if (etcd_->exit_code()) throw std::runtime_error("etcd exited:\n" + etcd_->log_tail());
    if (apiserver_->exit_code())
      throw std::runtime_error("kube-apiserver exited:\n" + apiserver_->log_tail());
    return answers("/readyz") && answers("/api/v1/namespaces/default");
  };
  if (!eventually(is_ready, 3 * kPatience)) {
    throw std::runtime_error("kube-apiserver did not become ready:\n" + apiserver_->log_tail());
  }
}

void ControlPlane::stop_apiserver() { apiserver_.reset(); }

void ControlPlane::restart_apiserver() {
  stop_apiserver();
  start_apiserver();
}

void ControlPlane::start_controllers() {
  const std::string controllers =
      "--controllers=*,-node-lifecycle-controller,-node-ipam-controller,-persistentvolume-attach-detach-"
      "controller";
  controllers_.emplace(
      Command{tool("kube-controller-manager"), "--kubeconfig=" + kubeconfig().string(),
              "--leader-elect=false", "--secure-port=0",
              "--flex-volume-plugin-dir=" + (folder_.path() / "volume-plugins").string(), controllers},
      folder_.path() / "kube-controller-manager.log");
}

std::unique_ptr<Process> ControlPlane::spawn(const std::string& name, const Command& command) {
  return std::make_unique<Process>(command, folder_.path() / std::format("{}-{}.log", name, ++spawned_));
}

}  // namespace muster::launcher
