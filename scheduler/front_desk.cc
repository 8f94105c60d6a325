#include "scheduler/front_desk.h"

#include <future>

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "plugins/registry.h"
#include "scheduler/server/explanation_views.h"
#include "scheduler/server/queue_views.h"
#include "scheduler/server/status_page.h"

namespace muster {
namespace {

constexpr size_t kMaxLine = 8;
// The server waits 10 s for an answer.
constexpr absl::Duration kLongestWait = absl::Seconds(2);
constexpr absl::Duration kSearchTime = absl::Seconds(4);
constexpr int kRestPerCopy = 9;

constexpr const char* kPlainType = "text/plain; charset=utf-8";
constexpr const char* kBusy = "too many questions are being answered\n";

bool is_entitled(const Cluster& cluster, const Question& question) {
  if (question.sees_all) return true;
  const Pod* pod = cluster.find_pod(question.pod_uid);
  if (question.kind == Question::Kind::kExplain) {
    // kube-scheduler tells its victims the UID of the pod that they made way for, so that one proves less.
    return pod != nullptr && pod->ref.ns == question.subject.ns &&
           (pod->gang != nullptr || pod->ref.name == question.subject.name);
  }
  // With no pods there is no use to hide, and nothing to prove oneself with.
  return question.kind == Question::Kind::kQueues && (pod != nullptr || cluster.pods().empty());
}

}  // namespace

FrontDesk::FrontDesk(EngineThread& engine, const Config& config)
    : engine_(engine),
      config_(std::make_shared<const Config>(config)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void FrontDesk::configure(const Config& config) { config_ = std::make_shared<const Config>(config); }

void FrontDesk::ask(Question question, HttpsServer::Reply reply) {
  const std::scoped_lock lock(mutex_);
  if (line_.size() == kMaxLine) return reply(429, kPlainType, kBusy);
  line_.emplace_back(std::move(question), std::move(reply), config_, absl::Now());
  arrived_.notify_one();
}

auto FrontDesk::consult(auto copy) {
  absl::SleepFor(engine_rests_until_ - absl::Now());
  std::packaged_task task(std::function([&](const Engine& engine) {
    const absl::Time began = absl::Now();
    auto result = copy(engine, began);
    engine_rests_until_ = absl::Now() + kRestPerCopy * (absl::Now() - began);
    return result;
  }));
  auto result = task.get_future();
  engine_.post(std::move(task));
  return result.get();
}

void FrontDesk::run(const std::stop_token& stop) {
  for (;;) {
    std::unique_lock lock(mutex_);
    if (!arrived_.wait(lock, stop, [this] { return !line_.empty(); }) || stop.stop_requested()) return;
    const Visit visit = std::move(line_.front());
    line_.pop_front();
    lock.unlock();
    answer(visit, stop);
  }
}

void FrontDesk::answer(const Visit& visit, const std::stop_token& stop) {
  const auto& [question, reply, config, arrived] = visit;
  if (absl::Now() > arrived + kLongestWait) return reply(429, kPlainType, kBusy);
  if (!consult([&](const Engine& engine, absl::Time) { return is_entitled(engine.cluster(), question); })) {
    return reply(
        403, kPlainType,
        "muster schedules no pod that the caller showed; check that its schedulerName is muster's, or "
        "ask about one pod by name\n");
  }
  auto send = [&](auto json, auto text, const auto& answer) {
    reply(200, question.as_json ? "application/json" : kPlainType,
          question.as_json ? json(answer).dump() + "\n" : text(answer));
  };
  if (question.kind == Question::Kind::kStatus) {
    reply(200, "text/html; charset=utf-8", status_page(consult([](const Engine& engine, absl::Time now) {
            return overview_of(engine.cluster(), now);
          })));
  } else if (question.kind == Question::Kind::kQueues) {
    send(queues_json, queues_table,
         consult([](const Engine& engine, absl::Time) { return queue_rows(engine.cluster()); }));
  } else {
    absl::StatusOr<explain::Facts> facts = consult(
        [&](const Engine& engine, absl::Time now) { return explain::gather(engine, question.subject, now); });
    if (!facts.ok()) return reply(404, kPlainType, absl::StrCat(facts.status().message(), "\n"));
    const absl::Time deadline = absl::Now() + kSearchTime;
    send(explanation_json, explanation_text,
         explain::explain(*std::move(facts),
                          {.make_profiles = [&] { return make_profiles(*config); },
                           .sees_all_namespaces = question.sees_all,
                           .out_of_time = [&] { return stop.stop_requested() || absl::Now() > deadline; }}));
  }
}

}  // namespace muster
