#include "scheduler/server/access_review.h"

#include <absl/log/log.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

namespace muster {
namespace {

using kube::Json;

constexpr absl::Duration kRememberFor = absl::Seconds(10);
constexpr absl::Duration kTimeout = absl::Seconds(4);
// So that callers of an open port cannot make muster flood the API server, or fill its memory.
constexpr size_t kMaxPending = 16;
constexpr size_t kMaxRemembered = 256;

std::string bearer_token(std::string_view header) {
  constexpr std::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(header, kScheme)) return {};
  return std::string(absl::StripAsciiWhitespace(header.substr(kScheme.size())));
}

}  // namespace

void AccessReview::review(std::string_view authorization, std::string path, OnAnswer on_answer) {
  Question question(bearer_token(authorization), std::move(path));
  std::erase_if(remembered_, [&](const auto& entry) { return entry.second.second <= clock_.elapsed(); });
  if (const auto known = remembered_.find(question); known != remembered_.end()) {
    on_answer(known->second.first);
    return;
  }
  if (pending_.size() >= kMaxPending) {
    on_answer(Answer::kBusy);
    return;
  }
  const auto step = pending_.emplace(pending_.end(), std::move(question), std::move(on_answer));
  const std::string& token = step->question.first;
  if (token.empty()) {
    authorize(step, Json::Object{{"username", "system:anonymous"},
                                 {"groups", Json::Array{"system:unauthenticated"}}});
    return;
  }
  ask(step, authentication_, "/apis/authentication.k8s.io/v1/tokenreviews", Json::Object{{"token", token}},
      [this, step](const Json& status) {
        if (status["authenticated"].as_bool()) {
          authorize(step, status["user"]);
        } else {
          finish(step, Answer::kUnauthenticated);
        }
      });
}

void AccessReview::authorize(Step step, const Json& user) {
  Json spec =
      Json::Object{{"user", user["username"]},
                   {"uid", user["uid"]},
                   {"groups", user["groups"]},
                   {"extra", user["extra"]},
                   {"nonResourceAttributes", Json::Object{{"path", step->question.second}, {"verb", "get"}}}};
  ask(step, authorization_, "/apis/authorization.k8s.io/v1/subjectaccessreviews", std::move(spec),
      [this, step](const Json& status) {
        finish(step, status["allowed"].as_bool() ? Answer::kAllowed : Answer::kForbidden);
      });
}

void AccessReview::ask(Step step, kube::Transport& transport, std::string path, Json spec,
                       std::function<void(const Json& status)> on_status) {
  const kube::Request request{.method = "POST",
                              .path = path,
                              .body = Json(Json::Object{{"spec", std::move(spec)}}).dump(),
                              .timeout = kTimeout};
  step->request =
      transport.send(
          request, [this, step, path = std::move(path),
                    on_status = std::move(on_status)](const absl::StatusOr<kube::Response>& result) {
            if (result.ok() && result->ok()) {
              const Json review = Json::parse(result->body).value_or(Json());
              on_status(review["status"]);
              return;
            }
            // Only the status code: a refusal's text could quote the token.
            LOG_EVERY_N_SEC(WARNING, 60)
                << "Cannot check a caller's access, which needs create on " << path << ": "
                << (result.ok() ? "HTTP " + std::to_string(result->status) : kube::describe(result));
            finish(step, Answer::kUnavailable);
          });
}

void AccessReview::finish(Step step, Answer answer) {
  if (answer != Answer::kUnavailable && remembered_.size() < kMaxRemembered) {
    remembered_[step->question] = {answer, clock_.elapsed() + kRememberFor};
  }
  step->on_answer(answer);
  pending_.erase(step);
}

}  // namespace muster
