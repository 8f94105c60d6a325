// Keeps muster's MutatingWebhookConfiguration, and the certificate that the API server trusts through it.
//
// Every replica does the same, and none shares a key: each adds its own certificate to the caBundle and
// drops those that have expired. A renewed certificate is presented only once it has stood there a while.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/admission_review.h"
#include "scheduler/kube/json.h"
#include "scheduler/kube/transport.h"
#include "scheduler/server/certificate.h"

namespace muster {

inline constexpr size_t kMaxBundledCertificates = 64;

// How the API server reaches this process.
struct WebhookAddress {
  kube::Json client_config;  // Less the caBundle.
  std::string host;
  // That of --tls-cert-file, if it is valid for `host`. Other clients may expect it under that name, so
  // it serves the webhook too until it expires.
  std::optional<PublicCertificate> given;
  // If not empty, the MutatingWebhookConfiguration that was installed with muster and is uninstalled with it.
  // muster then writes that object's `webhooks`, and creates and deletes none.
  std::string installed_object;
};

// From the values of --admission-service, --admission-url and --tls-cert-file, which may be empty, and from
// the variable MUSTER_WEBHOOK.
absl::StatusOr<WebhookAddress> webhook_address(std::string_view service, std::string_view url,
                                               const std::string& certificate_file);

// Lives on the clock's thread.
class Webhook {
 public:
  Webhook(kube::Transport& transport, kube::Clock& clock, WebhookAddress address);
  Webhook(const Webhook&) = delete;
  ~Webhook();

  // Without rules admission is off, and the webhook that a muster of this name registered is removed.
  void configure(const std::string& scheduler, std::optional<AdmissionRules> rules);

  // Whether admission has been on from the start, and the first try to register has not ended.
  bool is_starting() const { return starting_; }

  // Any thread may call these two.
  std::optional<AdmissionRules> rules() const;
  // See HttpsServer::Options::identity_for.
  std::shared_ptr<const TlsIdentity> identity_for(std::string_view host) const;

 private:
  using Result = absl::StatusOr<kube::Response>;
  class Removal;

  bool is_installed() const { return !address_.installed_object.empty(); }
  void check();
  void on_read(const Result& result);
  absl::Status renew();
  const PublicCertificate* presented() const;
  std::string bundle_after(const std::string& bundle) const;
  void write(kube::Json object, kube::Json webhooks);
  void on_registered();
  void on_failure(std::string_view verb, const Result& result);
  void check_after(absl::Duration pause);

  kube::Transport& transport_;
  kube::Clock& clock_;
  const WebhookAddress address_;

  mutable std::mutex mutex_;  // For writing these two, and for reading them on another thread.
  std::optional<AdmissionRules> rules_;
  std::shared_ptr<const TlsIdentity> identity_;  // Null while the given certificate serves.

  std::shared_ptr<const TlsIdentity> next_identity_;
  std::optional<absl::Duration> next_bundled_at_;

  std::string name_;
  bool starting_ = false;
  bool may_exist_ = false;
  // The last `webhooks` written, and what the server made of them, as by a default that muster does not know.
  kube::Json sent_;
  kube::Json stored_;
  std::optional<int> logged_status_;  // Of the failure last logged; 0 if it had no reply.
  kube::Handle step_;                 // The one request or pause.
  std::map<std::string, std::unique_ptr<Removal>> removals_;
};

}  // namespace muster
