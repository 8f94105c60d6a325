// What a TLS connection trusts, and the certificate that it presents.
#pragma once

#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "scheduler/kube/kubeconfig.h"

struct ssl_ctx_st;

namespace muster::kube {

using TlsContext = std::shared_ptr<ssl_ctx_st>;

// Trusts what `settings` says. The certificate chain and its key are PEM, and may both be empty.
absl::StatusOr<TlsContext> make_tls_context(const ConnectionSettings& settings,
                                            const std::string& certificate, const std::string& key);

}  // namespace muster::kube
