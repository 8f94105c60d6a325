// Asks the API server who a bearer token belongs to, and whether they may GET a path.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <string>
#include <utility>

#include "scheduler/kube/clock.h"
#include "scheduler/kube/json.h"
#include "scheduler/kube/transport.h"

namespace muster {

// Lives on the clock's thread.
class AccessReview {
 public:
  enum class Answer { kAllowed, kUnauthenticated, kForbidden, kBusy, kUnavailable };
  using OnAnswer = std::function<void(Answer)>;

  AccessReview(kube::Transport& authentication, kube::Transport& authorization, kube::Clock& clock)
      : authentication_(authentication), authorization_(authorization), clock_(clock) {}

  // `authorization` is the request's header. Without a bearer token the caller is anonymous.
  void review(std::string_view authorization, std::string path, OnAnswer on_answer);

 private:
  using Question = std::pair<std::string, std::string>;  // The token and the path.

  struct Pending {
    Question question;
    OnAnswer on_answer;
    kube::Handle request;
  };
  using Step = std::list<Pending>::iterator;

  void ask(Step step, kube::Transport& transport, std::string path, kube::Json spec,
           std::function<void(const kube::Json& status)> on_status);
  void authorize(Step step, const kube::Json& user);
  void finish(Step step, Answer answer);

  kube::Transport& authentication_;
  kube::Transport& authorization_;
  kube::Clock& clock_;
  std::list<Pending> pending_;
  std::map<Question, std::pair<Answer, absl::Duration>> remembered_;  // With when each expires.
};

}  // namespace muster
