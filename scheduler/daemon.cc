#include "scheduler/daemon.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include <absl/log/log.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "plugins/registry.h"
#include "scheduler/controllers/config_watch.h"
#include "scheduler/endpoints.h"
#include "scheduler/kube/fenced_transport.h"
#include "scheduler/kube/kubeconfig.h"
#include "scheduler/kube/leader_election.h"
#include "scheduler/leader.h"
#include "scheduler/metered_transport.h"
#include "scheduler/server/routes.h"

namespace muster {
namespace {

constexpr absl::Duration kConfigPollPeriod = absl::Milliseconds(250);
// Leaves time to release the Lease within a pod's default grace period of 30 s.
constexpr absl::Duration kDrainLimit = absl::Seconds(20);

std::vector<Name> interned(const std::vector<std::string>& texts) { return {texts.begin(), texts.end()}; }

std::vector<std::string> names_without_profiles(const Options& options) {
  return options.scheduler_names.empty() ? std::vector<std::string>{"muster"} : options.scheduler_names;
}

std::vector<Name> served_names(const Options& options, const Config& config) {
  return policy_of(config, interned(names_without_profiles(options))).scheduler_names;
}

std::string as_object_name(std::string_view text) {
  std::string name = absl::AsciiStrToLower(text);
  std::ranges::replace(name, '_', '-');
  return name;
}

// Named after the scheduler and the shards, so that processes that serve different shards all lead. Only
// what stands in for the cluster's own scheduler competes for that one's Lease.
std::string default_lease_name(const std::vector<Name>& schedulers, std::vector<std::string> shards) {
  constexpr std::string_view kClusterLease = "kube-scheduler";
  if (shards.empty() && std::ranges::contains(schedulers, "default-scheduler", &Name::text)) {
    return std::string(kClusterLease);
  }
  std::vector<std::string> parts = std::move(shards);
  std::ranges::sort(parts);
  parts.erase(std::ranges::unique(parts).begin(), parts.end());
  parts.insert(parts.begin(), schedulers.front().str());
  const std::string name = as_object_name(absl::StrJoin(parts, "-"));
  return name == kClusterLease ? absl::StrCat("muster-", name) : name;
}

// What is settled once, at start: by a flag, or else by the config, or else by default.
struct Settled {
  Settled(const Options& options, const Config& config) {
    election.lease_name = default_lease_name(served_names(options, config), options.shards);
    for (const ProcessConfig* layer : {&config.process, &options.process}) {
      kubeconfig = layer->kubeconfig.value_or(kubeconfig);
      leader_elect = layer->leader_elect.value_or(leader_elect);
      election.lease_name = layer->lease_name.value_or(election.lease_name);
      election.lease_namespace = layer->lease_namespace.value_or(election.lease_namespace);
      election.lease_duration = layer->lease_duration.value_or(election.lease_duration);
      election.renew_deadline = layer->renew_deadline.value_or(election.renew_deadline);
      election.retry_period = layer->retry_period.value_or(election.retry_period);
    }
    if (options.dry_run) leader_elect = false;  // The Lease may be a production scheduler's.
  }

  bool elects_as(const Settled& other) const {
    const auto terms = [](const kube::ElectionSettings& e) {
      return std::tie(e.lease_name, e.lease_namespace, e.lease_duration, e.renew_deadline, e.retry_period);
    };
    return leader_elect == other.leader_elect && (!leader_elect || terms(election) == terms(other.election));
  }

  std::string kubeconfig;
  bool leader_elect = true;
  kube::ElectionSettings election{.identity = kube::unique_identity()};
};

class Daemon {
 public:
  // `config` is what `config_file` held at first.
  Daemon(Options options, std::optional<ConfigFile> config_file, Config config)
      : options_(std::move(options)),
        file_config_(std::move(config)),
        config_(file_config_),
        settled_(options_, config_),
        metrics_(settled_.election.lease_name, options_.dry_run),
        config_file_(std::move(config_file)) {
    metrics_.describe_build(options_.version, options_.commit);
  }

  absl::Status run() {
    loop_.on_termination_signal([this] { stop(); });
    for (auto step : {&Daemon::follow_config, &Daemon::connect, &Daemon::offer_admission, &Daemon::serve,
                      &Daemon::follow_objects}) {
      if (absl::Status status = (this->*step)(); !status.ok()) return status;
    }
    loop_.run();
    return result_;
  }

 private:
  absl::Status follow_config() {
    for (const std::string& notice : config_.notices) LOG(WARNING) << notice;
    if (config_file_) poll_config_later();
    return settled_.leader_elect ? settled_.election.validate() : absl::OkStatus();
  }

  // Nothing acts on the file alone, which an object may overrule.
  absl::Status follow_objects() {
    objects_.emplace(*transport_, loop_, plugin_traits(), [this](bool queues_changed) {
      const bool first = !std::exchange(knows_objects_, true);
      reconfigure(queues_changed);
      if (first && !stopping_) campaign();
    });
    return absl::OkStatus();
  }

  void poll_config_later() {
    config_poll_ = loop_.after(kConfigPollPeriod, [this] {
      if (std::optional<absl::StatusOr<Config>> changed = config_file_->poll()) reload(*std::move(changed));
      poll_config_later();
    });
  }

  void reload(absl::StatusOr<Config> config) {
    metrics_.config_read(config.ok());
    if (!config.ok()) {
      LOG(ERROR) << "Keeping the last good config: " << config.status().message();
      return;
    }
    LOG(INFO) << "Reloaded the config: " << config->queues.size() << " queue(s), " << config->shards.size()
              << " shard(s)";
    file_config_ = *std::move(config);
    if (knows_objects_) reconfigure(false);
  }

  void reconfigure(bool queue_objects_changed) {
    const std::vector<Name> names = served_names(options_, file_config_);
    Config next = with_objects(file_config_, objects_->terms(), names);
    log_changes(next);
    config_ = std::move(next);
    warn_of_missing_shards();
    configure_admission();
    if (leader_) leader_->configure(config_, queue_objects_changed);
  }

  // An object may yet declare them.
  void warn_of_missing_shards() {
    std::vector<std::string> missing = options_.shards;
    std::erase(missing, kDefaultShard.text());
    for (const ShardConfig& shard : config_.shards) std::erase(missing, shard.spec.name.text());
    for (const std::string& name : missing) {
      LOG_IF(WARNING, !std::ranges::contains(missing_shards_, name))
          << "--shard names \"" << absl::Utf8SafeCEscape(name)
          << "\", but no such SchedulingShard is declared yet, in --config or as an object";
    }
    missing_shards_ = std::move(missing);
  }

  void log_changes(const Config& next) const {
    for (const std::string& notice : next.notices) {
      LOG_IF(WARNING, !std::ranges::contains(config_.notices, notice)) << notice;
    }
    const std::vector<Name> names = served_names(options_, next);
    LOG_IF(INFO, names != served_names(options_, config_))
        << "Serving schedulerName " << absl::StrJoin(names, ", ");
    const Settled wanted(options_, next);
    LOG_IF(WARNING, !wanted.elects_as(settled_))
        << "The change to leaderElection, or to the Lease's default name, needs a restart";
    LOG_IF(WARNING, wanted.kubeconfig != settled_.kubeconfig)
        << "The change to clientConnection needs a restart";
  }

  absl::Status connect() {
    absl::StatusOr<kube::ConnectionSettings> settings =
        kube::load_connection_settings({.kubeconfig = settled_.kubeconfig, .master = options_.master});
    if (!settings.ok()) return settings.status();
    LOG(INFO) << "Serving schedulerName " << absl::StrJoin(served_names(options_, config_), ", ")
              << ", connecting by " << settings->origin;
    return open(*std::move(settings), transport_);
  }

  absl::Status open(absl::StatusOr<kube::ConnectionSettings> settings,
                    std::unique_ptr<kube::Transport>& slot) {
    if (!settings.ok()) return settings.status();
    auto transport = kube::make_http_transport(loop_, *std::move(settings));
    if (!transport.ok()) return transport.status();
    slot = std::make_unique<MeteredTransport>(*std::move(transport), metrics_);
    return absl::OkStatus();
  }

  absl::Status offer_admission() {
    absl::StatusOr<WebhookAddress> address =
        webhook_address(options_.admission_service, options_.admission_url, options_.server.certificate_file);
    if (!address.ok()) return address.status();
    if (!options_.dry_run) webhook_.emplace(*transport_, loop_, *std::move(address));
    return absl::OkStatus();
  }

  void configure_admission() {
    if (!webhook_) return;
    const GpuSharingPolicy& sharing = config_.gpu_sharing;
    const bool wanted = sharing.admission && sharing.mode != GpuSharingPolicy::Mode::kOff;
    LOG_IF(WARNING, wanted && options_.server.port == 0) << "Admission is off, because --secure-port is 0";
    const std::vector<Name> names = served_names(options_, config_);
    std::optional<AdmissionRules> rules;
    if (wanted && options_.server.port != 0) {
      rules = {.adds_reference = sharing.mode == GpuSharingPolicy::Mode::kReservationPods};
      for (const Name& name : names) rules->scheduler_names.push_back(name.str());
    }
    webhook_->configure(as_object_name(names.front().text()), std::move(rules));
  }

  absl::Status serve() {
    if (options_.server.port == 0) return absl::OkStatus();
    for (const auto& [kubeconfig, slot] : {std::tie(options_.authentication_kubeconfig, authentication_),
                                           std::tie(options_.authorization_kubeconfig, authorization_)}) {
      if (kubeconfig.empty()) continue;
      if (absl::Status status = open(kube::load_connection_settings({.kubeconfig = kubeconfig}), slot);
          !status.ok())
        return status;
    }
    auto why_not_ready = [this]() -> std::string {
      if (stopping_) return "shutting down";
      if (!synced_) return "the caches are not filled yet";
      return webhook_ && webhook_->is_starting() ? "the admission webhook is not registered yet" : "";
    };
    endpoints_.emplace(
        Endpoints::Services{.loop = loop_,
                            .authentication = authentication_ ? *authentication_ : *transport_,
                            .authorization = authorization_ ? *authorization_ : *transport_,
                            .metrics = metrics_,
                            .webhook = webhook_ ? &*webhook_ : nullptr,
                            .why_not_ready = why_not_ready,
                            .front_desk = [this] { return leader_ ? leader_->front_desk() : nullptr; }},
        options_.always_allow_paths);
    HttpsServer::Options server = options_.server;
    if (webhook_) {
      server.takes_large_body = [this](std::string_view path) {
        return path == kAdmitPath && webhook_->rules();
      };
      server.identity_for = std::bind_front(&Webhook::identity_for, &*webhook_);
    }
    server_.emplace(std::move(server), std::bind_front(&Endpoints::handle, &*endpoints_));
    return server_->start();
  }

  void campaign() {
    if (!settled_.leader_elect) return lead();
    // A standby is ready once it has shown that it can read the cluster. It keeps nothing: a new leader
    // has to list afresh in any case, to see every binding of the old one.
    standby_.emplace(*transport_, loop_, [](const Change&) {}, [this] { synced_ = true; });
    election_.emplace(
        *transport_, loop_, settled_.election, [this] { lead(); },
        [this] {
          result_ = absl::AbortedError("lost the Lease, so another process may be scheduling");
          loop_.stop();
        });
  }

  void lead() {
    standby_.reset();
    metrics_.set_leading(!options_.dry_run);
    LOG_IF(INFO, options_.dry_run) << "Dry run: nothing will be written to the cluster, not even a Lease";
    const auto still_leading = [this] { return !election_ || election_->is_leader(); };
    leader_.emplace(Leader::Services{.loop = loop_,
                                     .transport = fenced_.emplace(*transport_, loop_, still_leading),
                                     .metrics = metrics_,
                                     .objects = *objects_,
                                     .still_leading = still_leading,
                                     .on_synced = [this] { synced_ = true; }},
                    Leader::Role{.scheduler_names = interned(names_without_profiles(options_)),
                                 .shards = interned(options_.shards),
                                 .identity = settled_.election.identity,
                                 .lease_namespace = settled_.election.lease_namespace,
                                 .lease_name = settled_.election.lease_name,
                                 .dry_run = options_.dry_run},
                    config_);
  }

  void stop() {
    if (std::exchange(stopping_, true)) {
      LOG(WARNING) << "Stopping at once, on a second signal";
      loop_.stop();
      return;
    }
    LOG(INFO) << "Stopping";
    if (!leader_) {
      resign();
      return;
    }
    // A bind may still land after the limit, so the Lease is then left to expire.
    drain_limit_ = loop_.after(kDrainLimit, [this] {
      LOG(WARNING) << "Some bindings did not finish; the next leader completes their gangs";
      loop_.stop();
    });
    leader_->drain([this] { resign(); });
  }

  void resign() {
    if (election_) {
      election_->release([this] { loop_.stop(); });
    } else {
      loop_.stop();
    }
  }

  const Options options_;
  Config file_config_;
  Config config_;  // With the objects laid over it.
  const Settled settled_;
  Metrics metrics_;
  std::vector<std::string> missing_shards_;
  bool knows_objects_ = false;
  bool synced_ = false;
  bool stopping_ = false;
  absl::Status result_;

  // Each of these may use those above it.
  kube::EventLoop loop_;
  std::unique_ptr<kube::Transport> transport_;
  std::unique_ptr<kube::Transport> authentication_;  // These two are null unless a flag gives a kubeconfig.
  std::unique_ptr<kube::Transport> authorization_;
  std::optional<ConfigFile> config_file_;
  kube::Handle config_poll_;
  kube::Handle drain_limit_;
  std::optional<ConfigWatch> objects_;
  std::optional<kube::LeaderElection> election_;
  std::optional<Informers> standby_;
  std::optional<kube::FencedTransport> fenced_;
  std::optional<Leader> leader_;
  std::optional<Webhook> webhook_;
  std::optional<Endpoints> endpoints_;
  std::optional<HttpsServer> server_;
};

}  // namespace

absl::Status run_daemon(Options options) {
  if (options.config_file.empty()) return Daemon(std::move(options), std::nullopt, {}).run();
  ConfigFile file(options.config_file, {.plugins = plugin_traits(),
                                        .scheduler_names = names_without_profiles(options),
                                        .names_given = !options.scheduler_names.empty()});
  absl::StatusOr<Config> config = *file.poll();
  if (!config.ok()) return config.status();
  return Daemon(std::move(options), std::move(file), *std::move(config)).run();
}

}  // namespace muster
