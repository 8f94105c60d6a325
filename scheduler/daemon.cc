#include "scheduler/daemon.h"

#include <algorithm>
#include <atomic>
#include <optional>

#include <absl/log/log.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "plugins/registry.h"
#include "scheduler/leader.h"

namespace muster {
namespace {

constexpr absl::Duration kConfigPollPeriod = absl::Milliseconds(250);
// Leaves time to release the Lease within a pod's default grace period of 30 s.
constexpr absl::Duration kDrainLimit = absl::Seconds(20);

// Named after the scheduler and the shards, so that processes that serve different shards all lead.
std::string default_lease_name(const Options& options) {
  std::vector<std::string> parts = options.shards;
  std::ranges::sort(parts);
  parts.erase(std::ranges::unique(parts).begin(), parts.end());
  parts.insert(parts.begin(), options.scheduler_names.front());
  std::string name = absl::AsciiStrToLower(absl::StrJoin(parts, "-"));
  std::ranges::replace(name, '_', '-');
  return name;
}

class Daemon {
 public:
  explicit Daemon(Options options) : options_(std::move(options)), metrics_(options_.election.lease_name) {}

  absl::Status run() {
    loop_.on_termination_signal([this] { stop(); });
    for (auto step : {&Daemon::read_config, &Daemon::connect, &Daemon::serve, &Daemon::campaign}) {
      if (absl::Status status = (this->*step)(); !status.ok()) return status;
    }
    loop_.run();
    return result_;
  }

 private:
  absl::Status read_config() {
    if (!options_.config_file.empty()) {
      config_file_.emplace(options_.config_file, ConfigContext{plugin_traits(), options_.scheduler_names});
      absl::StatusOr<Config> config = *config_file_->poll();
      if (!config.ok()) return config.status();
      config_ = *std::move(config);
      poll_config_later();
    }
    return check_shards();
  }

  absl::Status check_shards() const {
    for (const std::string& name : options_.shards) {
      auto is_named = [&](const ShardConfig& shard) { return shard.spec.name.text() == name; };
      if (name == kDefaultShard.text() || std::ranges::any_of(config_.shards, is_named)) continue;
      return absl::InvalidArgumentError(absl::StrCat("--shard names \"", absl::Utf8SafeCEscape(name),
                                                     "\", but --config declares no such SchedulingShard"));
    }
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
    if (*config == config_) return;
    config_ = *std::move(config);
    // It applies all the same: the shard's nodes now belong to others, which another process may serve.
    if (const absl::Status shards = check_shards(); !shards.ok()) LOG(WARNING) << shards.message();
    if (leader_) leader_->configure(config_);
  }

  absl::Status connect() {
    absl::StatusOr<kube::ConnectionSettings> settings = kube::load_connection_settings(options_.connection);
    if (!settings.ok()) return settings.status();
    LOG(INFO) << "Serving schedulerName " << absl::StrJoin(options_.scheduler_names, ", ")
              << ", connecting by " << settings->origin;
    auto transport = kube::make_http_transport(loop_, *std::move(settings));
    if (!transport.ok()) return transport.status();
    transport_ = *std::move(transport);
    return absl::OkStatus();
  }

  absl::Status serve() {
    if (options_.server.port == 0) return absl::OkStatus();
    server_.emplace(options_.server, std::bind_front(&Daemon::route, this));
    return server_->start();
  }

  // Runs on the server's thread.
  void route(const HttpsServer::Request& request, HttpsServer::Reply reply) {
    constexpr const char* kText = "text/plain; charset=utf-8";
    if (request.method != "GET" && request.method != "HEAD") {
      reply(405, kText, "only GET and HEAD are served\n");
    } else if (request.path == "/healthz" || request.path == "/livez") {
      // Answered from the loop, so that a process that can no longer watch or renew fails the probe.
      loop_.post([reply = std::move(reply)] { reply(200, kText, "ok"); });
    } else if (request.path == "/readyz") {
      const bool ready = synced_ && !stopping_;
      reply(ready ? 200 : 503, kText,
            ready       ? "ok"
            : stopping_ ? "shutting down\n"
                        : "the caches are not filled yet\n");
    } else if (request.path == "/metrics") {
      reply(200, "text/plain; version=0.0.4; charset=utf-8", metrics_.render());
    } else {
      reply(404, kText, "the paths are /healthz, /livez, /readyz and /metrics\n");
    }
  }

  absl::Status campaign() {
    if (!options_.leader_elect) {
      lead();
      return absl::OkStatus();
    }
    if (absl::Status status = options_.election.validate(); !status.ok()) return status;
    // A standby is ready once it has shown that it can read the cluster. It keeps nothing: a new leader
    // has to list afresh in any case, to see every binding of the old one.
    standby_.emplace(*transport_, loop_, [](const Change&) {}, [this] { synced_ = true; });
    election_.emplace(
        *transport_, loop_, options_.election, [this] { lead(); },
        [this] {
          result_ = absl::AbortedError("lost the Lease, so another process may be scheduling");
          loop_.stop();
        });
    return absl::OkStatus();
  }

  void lead() {
    standby_.reset();
    metrics_.set_leading(true);
    leader_.emplace(Leader::Services{.loop = loop_,
                                     .transport = *transport_,
                                     .metrics = metrics_,
                                     .still_leading = [this] { return !election_ || election_->is_leader(); },
                                     .on_synced = [this] { synced_ = true; }},
                    options_, config_);
  }

  void stop() {
    if (stopping_.exchange(true)) {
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
  Config config_;
  Metrics metrics_;
  std::atomic<bool> synced_ = false;
  std::atomic<bool> stopping_ = false;
  absl::Status result_;

  // Each of these may use those above it.
  kube::EventLoop loop_;
  std::unique_ptr<kube::Transport> transport_;
  std::optional<ConfigFile> config_file_;
  kube::Handle config_poll_;
  kube::Handle drain_limit_;
  std::optional<kube::LeaderElection> election_;
  std::optional<Informers> standby_;
  std::optional<Leader> leader_;
  std::optional<HttpsServer> server_;
};

}  // namespace

absl::Status run_daemon(Options options) {
  options.election.identity = kube::unique_identity();
  if (options.election.lease_name.empty()) options.election.lease_name = default_lease_name(options);
  return Daemon(std::move(options)).run();
}

}  // namespace muster
