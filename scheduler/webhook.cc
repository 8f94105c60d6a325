#include "scheduler/webhook.h"

#include <algorithm>
#include <span>
#include <utility>

#include <absl/log/log.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "scheduler/cache/wire_pod_sharing.h"
#include "scheduler/kube/kubeconfig.h"
#include "scheduler/kube/read_file.h"
#include "scheduler/server/routes.h"

namespace muster {
namespace {

using kube::Json;

constexpr const char* kWebhooksPath = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
constexpr const char* kManagedByLabel = "app.kubernetes.io/managed-by";
constexpr const char* kWebhookManager = "muster";
constexpr int kWebhookTimeoutSeconds = 3;

constexpr absl::Duration kWebhookCheckPeriod = absl::Seconds(2);
constexpr absl::Duration kWebhookRequestTimeout = absl::Seconds(5);
constexpr absl::Duration kCertificateLifetime = absl::Hours(30 * 24);
constexpr absl::Duration kRenewBeforeExpiry = absl::Hours(15 * 24);
// Long enough for every API server to have read a new caBundle.
constexpr absl::Duration kBundleSpreadTime = absl::Minutes(1);

bool is_dns_name(std::string_view text) {
  const std::vector<std::string_view> labels = absl::StrSplit(text, '.');
  return !text.empty() && text.size() <= 253 && std::ranges::all_of(labels, [](std::string_view label) {
    return !label.empty() &&
           std::ranges::all_of(label, [](char c) { return absl::ascii_isalnum(c) || c == '-'; });
  });
}

// Takes `:PORT` off the end. Empty if that is malformed.
std::optional<int> take_port(std::string_view& text, int usual) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || text.ends_with(']')) return usual;
  const std::string_view digits = text.substr(colon + 1);
  text = text.substr(0, colon);
  int port = 0;
  const bool valid = absl::SimpleAtoi(digits, &port) && port > 0 && port <= UINT16_MAX;
  return valid ? std::optional(port) : std::nullopt;
}

absl::Status bad_address(std::string_view flag, std::string_view value, std::string_view advice) {
  return absl::InvalidArgumentError(
      absl::StrCat(flag, " is \"", absl::Utf8SafeCEscape(value), "\": ", advice));
}

absl::StatusOr<WebhookAddress> service_address(std::string_view service) {
  const std::string lower = absl::AsciiStrToLower(service);
  std::string_view rest = lower;
  const std::optional<int> port = take_port(rest, 10259);
  const auto [ns, name] =
      std::pair<std::string_view, std::string_view>(absl::StrSplit(rest, absl::MaxSplits('/', 1)));
  if (!port || !is_dns_name(ns) || !is_dns_name(name) || rest.contains('.')) {
    return bad_address("--admission-service", service, "write NAMESPACE/NAME or NAMESPACE/NAME:PORT");
  }
  const Json target = Json::Object{{"namespace", ns}, {"name", name}, {"port", *port}, {"path", kAdmitPath}};
  return WebhookAddress{Json::Object{{"service", target}}, absl::StrCat(name, ".", ns, ".svc")};
}

absl::StatusOr<WebhookAddress> url_address(std::string_view url) {
  const std::string lower = absl::AsciiStrToLower(url);
  std::string_view written = absl::StripSuffix(absl::StripSuffix(lower, "/"), kAdmitPath);
  const bool secure = absl::ConsumePrefix(&written, "https://");
  const std::optional<int> port = take_port(written, 443);
  const bool bracketed = written.starts_with('[') && written.ends_with(']');
  std::string host(bracketed ? written.substr(1, written.size() - 2) : written);
  if (!secure || !port || !(bracketed ? host.contains(':') && is_ip_address(host) : is_dns_name(host))) {
    // It may hold a password.
    return bad_address("--admission-url", url.contains('@') ? "..." : url,
                       "write https://HOST or https://HOST:PORT");
  }
  return WebhookAddress{Json::Object{{"url", absl::StrCat("https://", written, ":", *port, kAdmitPath)}},
                        std::move(host)};
}

// Spells out every default, so that it can be compared with what the server holds.
Json wanted_webhooks(const AdmissionRules& rules, Json client_config, const std::string& bundle) {
  // A JSON list of strings is a CEL list too.
  const auto list = [](const auto& texts) { return Json(Json::Array(texts.begin(), texts.end())).dump(); };
  const auto condition = [](const char* name, const std::string& expression) {
    return Json(Json::Object{{"name", name}, {"expression", expression}});
  };
  client_config["caBundle"] = bundle;
  const Json pod_creation = Json::Object{{"operations", Json::Array{"CREATE"}},
                                         {"apiGroups", Json::Array{""}},
                                         {"apiVersions", Json::Array{"v1"}},
                                         {"resources", Json::Array{"pods"}},
                                         {"scope", "Namespaced"}};
  const Json::Array conditions = {
      condition("names-muster",
                absl::StrCat("has(object.spec.schedulerName) && object.spec.schedulerName in ",
                             list(rules.scheduler_names))),
      condition("shares-a-gpu",
                absl::StrCat("has(object.metadata.annotations) && ", list(wire::kSharingAnnotations),
                             ".exists(key, key in object.metadata.annotations)"))};
  return Json::Array{Json::Object{{"name", "gpu-sharing.muster.scheduler"},
                                  {"clientConfig", std::move(client_config)},
                                  {"rules", Json::Array{pod_creation}},
                                  {"matchConditions", conditions},
                                  {"matchPolicy", "Equivalent"},
                                  {"namespaceSelector", Json::Object{}},
                                  {"objectSelector", Json::Object{}},
                                  {"failurePolicy", "Ignore"},
                                  {"timeoutSeconds", kWebhookTimeoutSeconds},
                                  {"sideEffects", "None"},
                                  {"reinvocationPolicy", "Never"},
                                  {"admissionReviewVersions", Json::Array{"v1"}}}};
}

kube::Request webhook_request(std::string method, std::string_view name, std::string body = "") {
  std::string path =
      method == "POST" ? kWebhooksPath : absl::StrCat(kWebhooksPath, "/", kube::url_escape(name));
  return {.method = std::move(method),
          .path = std::move(path),
          .body = std::move(body),
          .timeout = kWebhookRequestTimeout};
}

int http_status(const absl::StatusOr<kube::Response>& result) { return result.ok() ? result->status : 0; }

bool is_made_by_muster(const Json& object) {
  return object["metadata"]["labels"][kManagedByLabel].as_string() == kWebhookManager;
}

std::string webhook_failure(std::string_view verb, std::string_view name,
                            const absl::StatusOr<kube::Response>& result) {
  constexpr const char* kGrant =
      " (grant get, create, update and delete on mutatingwebhookconfigurations.admissionregistration.k8s.io)";
  return absl::StrCat("muster can ", verb, " MutatingWebhookConfiguration ", name,
                      http_status(result) == 403 ? kGrant : "", ": ", kube::describe(result));
}

}  // namespace

absl::StatusOr<WebhookAddress> webhook_address(std::string_view service, std::string_view url,
                                               const std::string& certificate_file) {
  if (!service.empty() && !url.empty()) {
    return absl::InvalidArgumentError("give --admission-service or --admission-url, not both");
  }
  absl::StatusOr<WebhookAddress> address =
      url.empty() ? service_address(service.empty() ? kDefaultAdmissionService : service) : url_address(url);
  if (address.ok()) address->installed_object = kube::Environment::of_process().variables["MUSTER_WEBHOOK"];
  if (!address.ok() || certificate_file.empty()) return address;
  // The server reports a file that it cannot use.
  const std::vector<PublicCertificate> chain =
      read_certificates(kube::read_file(certificate_file).value_or(""));
  if (chain.empty()) return address;
  if (chain.front().names(address->host)) {
    address->given = chain.front();
  } else if (is_ip_address(address->host)) {
    // A client names no host when it calls an IP address, so the API server could not be told from others.
    return bad_address("--admission-url", url,
                       absl::StrCat(certificate_file,
                                    " is not valid for that address, so add the address to "
                                    "the certificate or give a host name"));
  }
  return address;
}

// Deletes one configuration, or empties an installed one. It looks again after each time, because a replica
// that has admission on for a little longer, as in a rolling update, restores the object.
class Webhook::Removal {
 public:
  // Unless the object is `expected`, a failure to read it is nobody's concern.
  Removal(const Webhook& webhook, bool expected)
      : transport_(webhook.transport_),
        clock_(webhook.clock_),
        name_(webhook.name_),
        installed_(webhook.is_installed()),
        expected_(expected) {
    // A write that was cancelled may land yet.
    look(/*again_if_absent=*/expected);
  }

 private:
  void look(bool again_if_absent) {
    step_ = transport_.send(webhook_request("GET", name_), [this, again_if_absent](const Result& result) {
      const int status = http_status(result);
      const Json object = status == 200 ? Json::parse(result->body).value_or(nullptr) : Json();
      if (installed_ ? !object["webhooks"].items().empty() : is_made_by_muster(object)) return remove(object);
      if (status == 200 || status == 404) {
        if (again_if_absent) look_later();
      } else if (expected_) {
        retry("get", result);
      } else if (status != 403) {
        look_later();
      }
    });
  }

  void remove(Json object) {
    object["webhooks"] = Json::Array{};
    kube::Request request =
        installed_ ? webhook_request("PUT", name_, object.dump()) : webhook_request("DELETE", name_);
    step_ = transport_.send(std::move(request), [this](const Result& result) {
      const int status = http_status(result);
      if (status != 200 && status != 404 && status != 409)
        return retry(installed_ ? "update" : "delete", result);
      LOG_IF(INFO, status == 200) << (installed_ ? "Emptied" : "Removed") << " MutatingWebhookConfiguration "
                                  << name_;
      look_later();
    });
  }

  void retry(std::string_view verb, const Result& result) {
    LOG_IF(WARNING, std::exchange(logged_status_, http_status(result)) != http_status(result))
        << "An unused webhook stays registered until " << webhook_failure(verb, name_, result);
    step_ = clock_.after(kWebhookCheckPeriod, [this] { look(false); });
  }

  void look_later() {
    step_ =
        clock_.after(std::exchange(pause_, std::min(2 * pause_, absl::Hours(1))), [this] { look(false); });
  }

  kube::Transport& transport_;
  kube::Clock& clock_;
  const std::string name_;
  const bool installed_;
  const bool expected_;
  absl::Duration pause_ = 5 * kWebhookCheckPeriod;
  std::optional<int> logged_status_;
  kube::Handle step_;
};

Webhook::Webhook(kube::Transport& transport, kube::Clock& clock, WebhookAddress address)
    : transport_(transport), clock_(clock), address_(std::move(address)) {}

Webhook::~Webhook() = default;

void Webhook::configure(const std::string& scheduler, std::optional<AdmissionRules> rules) {
  const std::string& name = is_installed() ? address_.installed_object : scheduler;
  if (name == name_ && rules == rules_) return;
  starting_ = rules && (name_.empty() || starting_);
  if (name != name_ || !rules) {
    step_.reset();
    logged_status_.reset();
    if (rules_) removals_[name_] = std::make_unique<Removal>(*this, may_exist_);
    may_exist_ = false;
  }
  name_ = name;
  {
    const std::scoped_lock lock(mutex_);
    rules_ = std::move(rules);
  }
  if (rules_) {
    removals_.erase(name_);
    check();
  } else if (!removals_.contains(name_)) {
    removals_[name_] = std::make_unique<Removal>(*this, /*expected=*/false);
  }
}

std::optional<AdmissionRules> Webhook::rules() const {
  const std::scoped_lock lock(mutex_);
  return rules_;
}

std::shared_ptr<const TlsIdentity> Webhook::identity_for(std::string_view host) const {
  const bool meant =
      host.empty() ? is_ip_address(address_.host) : absl::EqualsIgnoreCase(host, address_.host);
  const std::scoped_lock lock(mutex_);
  return meant && rules_ ? identity_ : nullptr;
}

void Webhook::check() {
  if (const absl::Status renewed = renew(); !renewed.ok()) return on_failure("update", renewed);
  step_ = transport_.send(webhook_request("GET", name_), [this](const Result& result) { on_read(result); });
}

absl::Status Webhook::renew() {
  const absl::Time now = clock_.now();
  // A given certificate is replaced as late as can be.
  if (!identity_ && address_.given && now < address_.given->expires - 2 * kBundleSpreadTime)
    return absl::OkStatus();
  if (identity_ && now < identity_->certificate.expires - kRenewBeforeExpiry) return absl::OkStatus();
  if (!next_identity_ || next_identity_->certificate.expires <= now) {
    absl::StatusOr<TlsIdentity> made = make_identity(address_.host, now, kCertificateLifetime);
    if (!made.ok()) return made.status();
    next_identity_ = std::make_shared<TlsIdentity>(*std::move(made));
    next_bundled_at_.reset();
  }
  const PublicCertificate* current = presented();
  const bool has_spread = next_bundled_at_ && clock_.elapsed() - *next_bundled_at_ >= kBundleSpreadTime;
  if (current && now < current->expires && !has_spread) return absl::OkStatus();
  LOG_IF(INFO, current) << "Renewed the admission webhook's certificate";
  const std::scoped_lock lock(mutex_);
  identity_ = std::move(next_identity_);
  return absl::OkStatus();
}

const PublicCertificate* Webhook::presented() const {
  if (identity_) return &identity_->certificate;
  return address_.given ? &*address_.given : nullptr;
}

// Each start adds a certificate, so a crash loop has to push the oldest out. A live replica moves its own
// to the end well before that.
std::string Webhook::bundle_after(const std::string& bundle) const {
  std::string pem;
  std::vector<PublicCertificate> certificates =
      read_certificates(absl::Base64Unescape(bundle, &pem) ? pem : "");
  std::erase_if(certificates, [&](const PublicCertificate& other) { return other.expires < clock_.now(); });
  for (const PublicCertificate* own :
       {presented(), next_identity_ ? &next_identity_->certificate : nullptr}) {
    if (own == nullptr) continue;
    const size_t from_end = certificates.end() - std::ranges::find(certificates, *own);
    if (from_end > 0 && from_end <= kMaxBundledCertificates / 2) continue;
    std::erase(certificates, *own);
    certificates.push_back(*own);
  }
  pem.clear();
  const size_t kept = std::min(certificates.size(), kMaxBundledCertificates);
  for (const PublicCertificate& certificate : std::span(certificates).last(kept)) pem += certificate.pem;
  return absl::Base64Escape(pem);
}

void Webhook::on_read(const Result& result) {
  const int status = http_status(result);
  if (status != 200 && (status != 404 || is_installed())) return on_failure("get", result);
  may_exist_ = true;
  const Json object = status == 200 ? Json::parse(result->body).value_or(nullptr) : Json();
  const Json& stored = object["webhooks"];
  const std::string bundle =
      stored.items().empty() ? "" : stored.items().front()["clientConfig"]["caBundle"].as_string();
  Json wanted = wanted_webhooks(*rules_, address_.client_config, bundle_after(bundle));
  if ((is_installed() || is_made_by_muster(object)) &&
      (stored == wanted || (stored == stored_ && wanted == sent_))) {
    return on_registered();
  }
  write(object, std::move(wanted));
}

// `object` is null if there is none. Its resourceVersion keeps replicas from dropping each other's
// certificates.
void Webhook::write(Json object, Json webhooks) {
  const bool create = object.is_null();
  object["metadata"]["name"] = name_;
  if (!is_installed()) object["metadata"]["labels"][kManagedByLabel] = kWebhookManager;
  object["webhooks"] = webhooks;
  step_ = transport_.send(webhook_request(create ? "POST" : "PUT", name_, object.dump()),
                          [this, create, webhooks = std::move(webhooks)](const Result& result) {
                            const int status = http_status(result);
                            if (status == 409) return check_after(absl::Milliseconds(100));
                            if (!result.ok() || !result->ok())
                              return on_failure(create ? "create" : "update", result);
                            LOG(INFO) << (create ? "Created" : "Updated") << " MutatingWebhookConfiguration "
                                      << name_ << ", for " << address_.host;
                            sent_ = webhooks;
                            stored_ = Json::parse(result->body).value_or(nullptr)["webhooks"];
                            next_bundled_at_.reset();
                            on_registered();
                          });
}

void Webhook::on_registered() {
  starting_ = false;
  logged_status_.reset();
  if (next_identity_ && !next_bundled_at_) next_bundled_at_ = clock_.elapsed();
  check_after(kWebhookCheckPeriod);
}

void Webhook::on_failure(std::string_view verb, const Result& result) {
  starting_ = false;
  LOG_IF(WARNING, std::exchange(logged_status_, http_status(result)) != http_status(result))
      << "Pods that share a GPU may miss admission until " << webhook_failure(verb, name_, result);
  check_after(kWebhookCheckPeriod);
}

void Webhook::check_after(absl::Duration pause) {
  step_ = clock_.after(pause, [this] { check(); });
}

}  // namespace muster
