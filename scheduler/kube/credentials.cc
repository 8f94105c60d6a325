#include "scheduler/kube/credentials.h"

#include <algorithm>
#include <utility>

#include <absl/log/log.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "scheduler/kube/read_file.h"

namespace muster::kube {
namespace {

constexpr absl::Duration kRereadPeriod = absl::Seconds(10);
// A plugin that fails, or whose token is refused, is not run for every request.
constexpr absl::Duration kPauseBetweenRuns = absl::Seconds(1);

absl::StatusOr<std::string> file_or(const std::string& path, const std::string& otherwise) {
  if (path.empty()) return otherwise;
  return read_file(path);
}

}  // namespace

Credentials::Credentials(EventLoop& loop, ConnectionSettings settings,
                         std::function<void(const absl::StatusOr<Credential>&)> on_fetched)
    : loop_(loop), settings_(std::move(settings)), on_fetched_(std::move(on_fetched)) {}

absl::Status Credentials::load() {
  absl::Status status = read_token();
  status.Update(read_certificate());
  uses_plugin_ = settings_.exec && credential_.token.empty() && certificate_and_key_.empty();
  reread_at_ = loop_.elapsed() + kRereadPeriod;
  return status;
}

const Credential* Credentials::current() {
  if (uses_plugin_) return loop_.now() < expiry_ ? &credential_ : nullptr;
  if (loop_.elapsed() >= reread_at_) {
    reread_at_ = loop_.elapsed() + kRereadPeriod;
    absl::Status status = read_token();
    status.Update(read_certificate());
    LOG_IF_EVERY_N_SEC(WARNING, !status.ok(), 60) << "Keeping the previous credential: " << status.message();
  }
  return &credential_;
}

void Credentials::reject(const Credential& credential) {
  if (credential != credential_ || !credential_.tls) return;
  expiry_ = absl::InfinitePast();
  reread_at_ = loop_.elapsed();
}

absl::Status Credentials::read_token() {
  const absl::StatusOr<std::string> token = file_or(settings_.token_file, settings_.token);
  if (!token.ok()) return token.status();
  if (settings_.token_file.empty()) return use_token(*token);
  absl::Status status = absl::StripAsciiWhitespace(*token).empty()
                            ? absl::InvalidArgumentError("the token is empty")
                            : use_token(*token);
  if (status.ok()) return status;
  return absl::InvalidArgumentError(absl::StrCat(settings_.token_file, ": ", status.message()));
}

absl::Status Credentials::read_certificate() {
  const absl::StatusOr<std::string> certificate =
      file_or(settings_.client_certificate_file, settings_.client_certificate);
  if (!certificate.ok()) return certificate.status();
  const absl::StatusOr<std::string> key = file_or(settings_.client_key_file, settings_.client_key);
  if (!key.ok()) return key.status();
  if (certificate->empty() && !settings_.client_certificate_file.empty()) {
    return absl::InvalidArgumentError(settings_.client_certificate_file +
                                      ": the client certificate is empty");
  }
  return use_certificate(*certificate, *key);
}

absl::Status Credentials::use_token(std::string_view token) {
  if (token.starts_with("\xEF\xBB\xBF")) token.remove_prefix(3);
  token = absl::StripAsciiWhitespace(token);
  if (!std::ranges::all_of(token, absl::ascii_isprint)) {
    return absl::InvalidArgumentError("the token must be one line of ASCII text");
  }
  credential_.token = token;
  return absl::OkStatus();
}

absl::Status Credentials::use_certificate(const std::string& certificate, const std::string& key) {
  if (credential_.tls && certificate + key == certificate_and_key_) return absl::OkStatus();
  absl::StatusOr<TlsContext> tls = make_tls_context(settings_, certificate, key);
  if (!tls.ok()) return tls.status();
  credential_.tls = *std::move(tls);
  certificate_and_key_ = certificate + key;
  return absl::OkStatus();
}

void Credentials::fetch() {
  if (std::exchange(fetching_, true)) return;
  pause_ = loop_.after(next_run_at_ - loop_.elapsed(), [this] {
    plugin_thread_ = std::jthread([this, alive = std::weak_ptr(alive_)](const std::stop_token& stop) {
      loop_.post([this, alive, result = run_exec_plugin(*settings_.exec, stop)] {
        if (!alive.expired()) on_plugin_done(result);
      });
    });
  });
}

void Credentials::on_plugin_done(const absl::StatusOr<ExecCredential>& result) {
  fetching_ = false;
  next_run_at_ = loop_.elapsed() + kPauseBetweenRuns;
  if (!result.ok()) return on_fetched_(result.status());
  absl::Status status = use_token(result->token);
  status.Update(use_certificate(result->certificate, result->key));
  if (!status.ok()) {
    return on_fetched_(absl::UnavailableError(absl::StrCat("the exec plugin ", settings_.exec->command,
                                                           " gave a bad credential: ", status.message())));
  }
  expiry_ = result->expiry.value_or(absl::InfiniteFuture());
  on_fetched_(credential_);
}

}  // namespace muster::kube
