// The paths that the daemon serves, and who may read them.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "scheduler/front_desk.h"
#include "scheduler/kube/event_loop.h"
#include "scheduler/metrics.h"
#include "scheduler/scrapes.h"
#include "scheduler/server/access_review.h"
#include "scheduler/server/https_server.h"
#include "scheduler/server/rate_limit.h"
#include "scheduler/webhook.h"

namespace muster {

// Must outlive the server, and the loop must not run once it is destroyed.
class Endpoints {
 public:
  struct Services {
    kube::EventLoop& loop;
    kube::Transport& authentication;  // Where TokenReviews go.
    kube::Transport& authorization;   // Where SubjectAccessReviews go.
    const Metrics& metrics;
    const Webhook* webhook;                      // Null in a dry run.
    std::function<std::string()> why_not_ready;  // Empty when ready. Runs on the loop.
    std::function<FrontDesk*()> front_desk;      // Null unless it leads and has read the cluster. Likewise.
  };

  // The probes are always open. `open_paths` opens others, and a final `*` makes one a prefix.
  Endpoints(Services services, std::vector<std::string> open_paths);

  // An HttpsServer::Handler. It answers from the loop, so a process that can no longer watch or renew
  // its Lease fails its probes. Only admission is answered at once, since pods' creation waits for it.
  void handle(const HttpsServer::Request& request, HttpsServer::Reply reply);

 private:
  void admit(const HttpsServer::Request& request, const HttpsServer::Reply& reply) const;
  void route(const HttpsServer::Request& request, const HttpsServer::Reply& reply);
  // Runs `serve` if the path is open or the caller may get /metrics, and otherwise refuses.
  void guard(const HttpsServer::Request& request, const HttpsServer::Reply& reply,
             std::function<void()> serve);
  void ask(Question question, const HttpsServer::Reply& reply) const;
  bool is_open(std::string_view path) const;

  Services services_;
  std::vector<std::string> open_paths_;
  AccessReview access_;
  RateLimit rate_limit_;  // On the server's thread.
  Scrapes scrapes_{services_.metrics};
};

}  // namespace muster
