// Sends one request at a time and waits for its reply, for commands that have nothing else to do.
#pragma once

#include <memory>

#include "scheduler/kube/event_loop.h"
#include "scheduler/kube/json.h"
#include "scheduler/kube/kubeconfig.h"
#include "scheduler/kube/transport.h"

namespace muster::kube {

class BlockingClient {
 public:
  static absl::StatusOr<BlockingClient> open(ConnectionSettings settings) {
    BlockingClient client;
    auto transport = make_http_transport(*client.loop_, std::move(settings));
    if (!transport.ok()) return transport.status();
    client.transport_ = *std::move(transport);
    return client;
  }

  absl::StatusOr<Response> send(Request request) {
    absl::StatusOr<Response> result;
    const Handle pending = transport_->send(std::move(request), [&](absl::StatusOr<Response> response) {
      result = std::move(response);
      loop_->stop();
    });
    loop_->run();
    return result;
  }

  // The body of a 2xx reply. A 403 is kPermissionDenied and a 404 kNotFound, with the server's message.
  absl::StatusOr<Json> fetch(Request request) {
    const absl::StatusOr<Response> response = send(std::move(request));
    if (!response.ok()) return response.status();
    if (response->ok()) return Json::parse(response->body);
    const absl::StatusCode code = response->status == 403   ? absl::StatusCode::kPermissionDenied
                                  : response->status == 404 ? absl::StatusCode::kNotFound
                                                            : absl::StatusCode::kUnknown;
    return absl::Status(code, refusal(*response).message);
  }

 private:
  BlockingClient() = default;

  std::unique_ptr<EventLoop> loop_ = std::make_unique<EventLoop>();
  std::unique_ptr<Transport> transport_;
};

}  // namespace muster::kube
