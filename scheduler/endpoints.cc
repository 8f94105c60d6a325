#include "scheduler/endpoints.h"

#include <algorithm>
#include <utility>

namespace muster {
namespace {

constexpr const char* kText = "text/plain; charset=utf-8";

}  // namespace

Endpoints::Endpoints(Services services, std::vector<std::string> open_paths)
    : services_(std::move(services)),
      open_paths_(std::move(open_paths)),
      access_(services_.authentication, services_.authorization, services_.loop) {}

void Endpoints::handle(const HttpsServer::Request& request, HttpsServer::Reply reply) {
  services_.loop.post([this, request, reply = std::move(reply)] { route(request, reply); });
}

void Endpoints::route(const HttpsServer::Request& request, const HttpsServer::Reply& reply) {
  if (request.method != "GET" && request.method != "HEAD") {
    reply(405, kText, "only GET and HEAD are served\n");
  } else if (request.path == "/healthz" || request.path == "/livez") {
    reply(200, kText, "ok");
  } else if (request.path == "/readyz") {
    const std::string why_not = services_.why_not_ready();
    reply(why_not.empty() ? 200 : 503, kText, why_not.empty() ? "ok" : why_not + "\n");
  } else if (request.path != "/metrics") {
    reply(404, kText, "the paths are /healthz, /livez, /readyz and /metrics\n");
  } else if (is_open(request.path)) {
    serve_metrics(AccessReview::Answer::kAllowed, reply);
  } else {
    access_.review(request.authorization, request.path,
                   [this, reply](AccessReview::Answer access) { serve_metrics(access, reply); });
  }
}

void Endpoints::serve_metrics(AccessReview::Answer access, const HttpsServer::Reply& reply) const {
  switch (access) {
    case AccessReview::Answer::kAllowed:
      return reply(200, "text/plain; version=0.0.4; charset=utf-8", services_.metrics.render());
    case AccessReview::Answer::kUnauthenticated:
      return reply(401, kText, "the API server does not accept this token\n");
    case AccessReview::Answer::kForbidden:
      return reply(403, kText, "send the bearer token of a user who may get the nonResourceURL /metrics\n");
    case AccessReview::Answer::kBusy:
      return reply(429, kText, "too many tokens are being checked\n");
    case AccessReview::Answer::kUnavailable:
      return reply(503, kText, "access could not be checked with the API server; muster's log says why\n");
  }
}

bool Endpoints::is_open(std::string_view path) const {
  return std::ranges::any_of(open_paths_, [&](std::string_view open) {
    return open.ends_with('*') ? path.starts_with(open.substr(0, open.size() - 1)) : path == open;
  });
}

}  // namespace muster
