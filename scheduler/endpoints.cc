#include "scheduler/endpoints.h"

#include <algorithm>
#include <array>
#include <utility>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "scheduler/server/routes.h"

namespace muster {
namespace {

constexpr const char* kText = "text/plain; charset=utf-8";
constexpr const char* kMetricsPath = "/metrics";
constexpr std::array kProbePaths = {"/healthz", "/livez", "/readyz"};

std::string header_of(const HttpsServer::Request& request, const std::string& name) {
  const auto found = request.headers.find(name);
  return found != request.headers.end() ? found->second : "";
}

std::string authorization_of(const HttpsServer::Request& request) {
  const std::string token = header_of(request, kTokenHeader);
  return token.empty() ? request.authorization : "Bearer " + token;
}

std::optional<Question> question_in(const HttpsServer::Request& request) {
  Question question{.as_json = request.query == kJsonQuery, .pod_uid = header_of(request, kPodUidHeader)};
  if (request.path == kStatusPath || request.path == kQueuesPath) {
    question.kind = request.path == kStatusPath ? Question::Kind::kStatus : Question::Kind::kQueues;
    return question;
  }
  std::string_view path = request.path;
  if (!absl::ConsumePrefix(&path, kExplainPath)) return std::nullopt;
  const std::vector<std::string> parts = absl::StrSplit(path, absl::MaxSplits('/', 2));
  if (parts.size() != 3 || std::ranges::any_of(parts, &std::string::empty)) return std::nullopt;
  question.subject = {Name(parts[0]), parts[1] == kAnyKind ? "" : parts[1], parts[2]};
  return question;
}

}  // namespace

Endpoints::Endpoints(Services services, std::vector<std::string> open_paths)
    : services_(std::move(services)),
      open_paths_(std::move(open_paths)),
      access_(services_.authentication, services_.authorization, services_.loop) {}

void Endpoints::handle(const HttpsServer::Request& request, HttpsServer::Reply reply) {
  if (request.path == kAdmitPath) return admit(request, reply);
  // A refused probe would restart muster.
  if (!std::ranges::contains(kProbePaths, request.path) &&
      !rate_limit_.admits(request.client, std::chrono::steady_clock::now())) {
    return reply(
        429, kText,
        absl::StrCat("past the limit of ", RateLimit::kPerSecond, " requests a second from one address\n"));
  }
  services_.loop.post([this, request, reply = std::move(reply)] { route(request, reply); });
}

// It needs no token: it changes nothing, and tells nothing of the cluster.
void Endpoints::admit(const HttpsServer::Request& request, const HttpsServer::Reply& reply) const {
  const std::optional<AdmissionRules> rules = services_.webhook ? services_.webhook->rules() : std::nullopt;
  if (!rules) return reply(404, kText, "admission is off\n");
  if (request.method != "POST") return reply(405, kText, "POST an AdmissionReview\n");
  absl::StatusOr<std::string> answer = review_admission(request.body, *rules);
  if (!answer.ok()) return reply(400, kText, absl::StrCat(answer.status().message(), "\n"));
  reply(200, kube::kJson, *std::move(answer));
}

void Endpoints::route(const HttpsServer::Request& request, const HttpsServer::Reply& reply) {
  if (request.method != "GET" && request.method != "HEAD") {
    reply(405, kText, "only GET and HEAD are served\n");
  } else if (std::ranges::contains(kProbePaths, request.path)) {
    const std::string why_not = request.path == "/readyz" ? services_.why_not_ready() : "";
    reply(why_not.empty() ? 200 : 503, kText, why_not.empty() ? "ok" : why_not + "\n");
  } else if (request.path == kMetricsPath) {
    guard(request, reply, [this, reply] { scrapes_.answer(reply); });
  } else if (std::optional<Question> question = question_in(request); !question) {
    reply(404, kText,
          "the paths are /healthz, /livez, /readyz, /metrics, /status, /queues and "
          "/explain/NAMESPACE/KIND/NAME\n");
  } else if (question->kind == Question::Kind::kStatus || !authorization_of(request).empty() ||
             is_open(request.path)) {
    question->sees_all = true;
    guard(request, reply, [this, reply, question] { ask(*question, reply); });
  } else {
    ask(*std::move(question), reply);
  }
}

void Endpoints::guard(const HttpsServer::Request& request, const HttpsServer::Reply& reply,
                      std::function<void()> serve) {
  if (is_open(request.path)) return serve();
  access_.review(
      authorization_of(request), kMetricsPath,
      [reply, serve = std::move(serve)](AccessReview::Answer access) {
        switch (access) {
          case AccessReview::Answer::kAllowed:
            return serve();
          case AccessReview::Answer::kUnauthenticated:
            return reply(401, kText, "the API server does not accept this token\n");
          case AccessReview::Answer::kForbidden:
            return reply(403, kText,
                         "send the bearer token of a user who may get the nonResourceURL /metrics\n");
          case AccessReview::Answer::kBusy:
            return reply(429, kText, "too many tokens are being checked\n");
          case AccessReview::Answer::kUnavailable:
            return reply(503, kText,
                         "access could not be checked with the API server; muster's log says why\n");
        }
      });
}

void Endpoints::ask(Question question, const HttpsServer::Reply& reply) const {
  FrontDesk* desk = services_.front_desk();
  if (desk == nullptr)
    return reply(503, kText, "this replica is a standby or is starting; only the leader can answer\n");
  desk->ask(std::move(question), reply);
}

bool Endpoints::is_open(std::string_view path) const {
  return std::ranges::any_of(open_paths_, [&](std::string_view open) {
    return open.ends_with('*') ? path.starts_with(open.substr(0, open.size() - 1)) : path == open;
  });
}

}  // namespace muster
