#include "scheduler/controllers/peer_transport.h"

#include "scheduler/kube/kubeconfig.h"
#include "scheduler/kube/read_file.h"

namespace muster {
namespace {

// Beside an echo of the request. A reply is parsed on the thread that binds pods and renews the Lease.
constexpr size_t kLargestPeerReply = size_t{16} << 20;

}  // namespace

absl::Status PeerTransport::connect() {
  if (inner_ != nullptr) return absl::OkStatus();
  const absl::StatusOr<std::string> authority =
      address_.ca.empty() && !address_.ca_file.empty() ? kube::read_file(address_.ca_file) : address_.ca;
  if (!authority.ok()) return authority.status();
  auto transport = kube::make_http_transport(
      loop_, {.server = address_.url,
              .certificate_authority = *authority,
              .tls_server_name = address_.server_name,
              .insecure_skip_tls_verify = address_.insecure,
              .token_file = address_.token_file,
              .client_certificate = address_.certificate,
              .client_key = address_.key,
              .client_certificate_file = address_.certificate.empty() ? address_.certificate_file : "",
              .client_key_file = address_.key.empty() ? address_.key_file : ""});
  if (!transport.ok()) return transport.status();
  inner_ = *std::move(transport);
  return absl::OkStatus();
}

kube::Handle PeerTransport::stream(kube::Request request, kube::OnData on_data, kube::OnResponse on_end) {
  const absl::Status status = loop_.elapsed() < silent_until_ ? absl::UnavailableError(silence_) : connect();
  if (!status.ok()) {
    return loop_.after(absl::ZeroDuration(), [status, on_end = std::move(on_end)]() mutable {
      on_end(absl::UnavailableError(status.message()));
    });
  }
  auto on_result = [this, timeout = request.timeout, deadline = loop_.elapsed() + request.timeout,
                    largest = kLargestPeerReply + 2 * request.body.size(),
                    on_end = std::move(on_end)](absl::StatusOr<kube::Response> result) mutable {
    if (!result.ok() && loop_.elapsed() >= deadline) {
      silent_until_ = loop_.elapsed() + timeout;
      silence_ = result.status().message();
    }
    if (result.ok() && result->body.size() > largest)
      result = absl::ResourceExhaustedError("the reply is larger than 16 MiB");
    on_end(std::move(result));
  };
  return inner_->stream(std::move(request), std::move(on_data), std::move(on_result));
}

}  // namespace muster
