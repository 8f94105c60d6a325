#include "scheduler/controllers/reserved_gpu.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include <absl/log/log.h>
#include <absl/strings/str_cat.h>

namespace muster {
namespace {

constexpr absl::Duration kRetryPause = absl::Seconds(1);
constexpr absl::Duration kShortestRest = absl::Seconds(2);
constexpr absl::Duration kLongestRest = absl::Minutes(5);

constexpr const char* kNoImage =
    "cannot be created, because muster does not know its own image: set `image` under GpuSharing in its "
    "config, or the variable MUSTER_IMAGE";

int status_of(const absl::StatusOr<kube::Response>& result) { return result.ok() ? result->status : 0; }

}  // namespace

void ReservedGpu::expect_sharer(const PodRef& pod) {
  sharers_.try_emplace(pod.uid, Sharer{.pod = pod});
  review();
}

void ReservedGpu::see_sharer(const PodInfo& pod) {
  Sharer& sharer = sharers_[pod.ref.uid];
  sharer.pod = pod.ref;
  sharer.bound = true;
  sharer.terminating = pod.terminating;
  review();
}

void ReservedGpu::remove_sharer(const std::string& uid) {
  const auto gone = sharers_.extract(uid);
  // What stood in the way may have been its ID.
  if (gone && gone.mapped().bound && !in_use()) {
    rests_until_ = -absl::InfiniteDuration();
    failures_ = 0;
  }
  review();
}

void ReservedGpu::see_reservation(const PodInfo& pod, bool own, bool inherited) {
  Holder& holder =
      holders_.try_emplace(pod.ref.uid, Holder{.pod = pod.ref, .inherited = inherited}).first->second;
  holder.own = own;
  holder.ended = pod.phase != PodInfo::Phase::kLive;
  holder.leaving |= pod.terminating;
  lost_ |= (own || pod.ref.uid == relied_on_) && (holder.ended || holder.leaving);
  stale_ = true;
  review();
}

void ReservedGpu::remove_reservation(const std::string& uid) {
  if (const auto gone = holders_.extract(uid)) lost_ |= gone.mapped().own || uid == relied_on_;
  doomed_.erase(uid);
  stale_ = true;
  review();
}

void ReservedGpu::replace_if_missing() {
  lost_ |= holders_.empty();
  review();
}

kube::Handle ReservedGpu::identify(const std::string& uid, GpuReservations::OnId on_id) {
  auto question = std::make_shared<Question>(uid, std::move(on_id));
  questions_.push_back(question);
  stale_ = true;
  review();
  return kube::Handle([question = std::move(question)] {});
}

// Later, so that a device is never judged halfway through a list.
void ReservedGpu::review() {
  wake_ = context_.clock.after(absl::ZeroDuration(), [this] { advance(); });
}

bool ReservedGpu::seeking() const { return lost_ || !questions_.empty(); }

bool ReservedGpu::in_use() const {
  return std::ranges::any_of(sharers_ | std::views::values, [](const Sharer& s) { return s.bound || s.id; });
}

// Sharers that began under another scheduler name go on with the pod that they have: a second would get
// another GPU.
std::string ReservedGpu::name() const {
  for (const Holder& holder : holders_ | std::views::values) {
    const bool live = holder.pod.ns == context_.policy.ns && !holder.ended && !holder.leaving;
    if (live && (holder.own || in_use())) return holder.pod.name;
  }
  return reservation_name(context_.maker.scheduler(), gpu_);
}

void ReservedGpu::advance() {
  if (busy_) return;
  if (!context_.may_write()) return pause(kRetryPause);
  questions_.remove_if([](const std::weak_ptr<Question>& question) { return question.expired(); });
  lost_ = lost_ && context_.enabled &&
          std::ranges::any_of(sharers_ | std::views::values,
                              [](const Sharer& s) { return s.bound && !s.terminating; });
  const absl::Duration now = context_.clock.elapsed();
  const bool resting = now < rests_until_;
  if (resting) answer(refusal_);

  absl::Duration next = resting ? rests_until_ : absl::InfiniteDuration();
  if (resting || !seeking()) {
    began_.reset();
  } else if (!began_) {
    began_ = now;
    last_seen_ = {.text = "could not be read"};
    return read();
  } else {
    const bool leaving = last_seen_.kind == ReservationState::Kind::kTerminating;
    const absl::Duration limit = leaving ? GpuReservations::kLeavingLimit : GpuReservations::kReportLimit;
    next = *began_ + limit;
    if (now >= next)
      return fail(absl::StrCat(last_seen_.text, " after ", absl::FormatDuration(limit)), last_seen_.uid);
    if (stale_) return read();
  }

  if (delete_one()) return;
  if (next != absl::InfiniteDuration()) {
    wake_ = context_.clock.after(next - now, [this] { advance(); });
  } else if (sharers_.empty() && holders_.empty()) {
    context_.on_idle(gpu_);
  }
}

// The watch says when to look, and the server says what is so: the watch may be behind.
void ReservedGpu::read() {
  stale_ = false;
  send({.path = path_to(context_.policy.ns, name())}, [this](const Result& result) {
    if (status_of(result) == 200) return judge(*result);
    if (status_of(result) == 404) return create();
    fail_or_retry("get", result);
  });
}

void ReservedGpu::create() {
  if (!context_.may_write() || !seeking()) return;
  OwnPod& own = context_.own;
  if (!own.ns.empty() && !own.name.empty()) {
    return send({.path = path_to(own.ns, own.name)}, [this, &own](const Result& result) {
      const int status = status_of(result);
      if (status != 200 && status != 403 && status != 404) return fail_or_retry("get", result);
      // The permission may yet be granted.
      if (status == 403 && !knows_image()) return fail(kNoImage);
      if (!std::exchange(own.name, "").empty() && status == 200) own.learn(*result);
      create();
    });
  }
  if (!knows_image()) return fail(kNoImage);
  const kube::Json pod = reservation_pod(context_.maker, gpu_, context_.policy, own);
  send(creation_of(context_.policy.ns, pod), [this](const Result& result) {
    if (status_of(result) != 201) return fail_or_retry("create", result);
    judge(*result);
    created_ = last_seen_.uid;
  });
}

void ReservedGpu::judge(const kube::Response& response) {
  using enum ReservationState::Kind;
  ReservationState state = read_reservation(response, gpu_);
  if (doomed_.contains(state.uid)) state = {kTerminating, state.uid, "is terminating"};
  last_seen_ = state;
  if (state.kind == kFailed) fail(state.text, state.uid);
  if (state.kind == kReported) compare_with_fellows(state);
}

// Sharers of a device agree on its ID, so one that is known to have one speaks for all.
void ReservedGpu::compare_with_fellows(const ReservationState& state) {
  auto fellows = sharers_ | std::views::values;
  const auto told = std::ranges::find_if(fellows, [](const Sharer& s) { return s.id && !s.id->empty(); });
  const auto unread = std::ranges::find_if(fellows, [](const Sharer& s) { return s.bound && !s.id; });
  if (told == fellows.end() && unread != fellows.end()) {
    const PodRef fellow = (*unread).pod;
    return send({.path = path_to(fellow.ns, fellow.name)}, [this, fellow](const Result& result) {
      if (status_of(result) != 200 && status_of(result) != 404) return fail_or_retry("get", result);
      if (const auto sharer = sharers_.find(fellow.uid); sharer != sharers_.end())
        sharer->second.id = read_given_id(*result, fellow.uid, gpu_.number);
      stale_ = true;
    });
  }
  if (told != fellows.end() && (*told).id != state.text) {
    // An older pod is left alone, since it may be the annotation that is wrong.
    if (state.uid == created_) doomed_.insert(state.uid);
    return fail(absl::StrCat("holds ", state.text, ", but the pods that share the device use ", *(*told).id,
                             ". It takes no new pod until that GPU is reserved again or they have ended"));
  }
  relied_on_ = state.uid;
  lost_ = false;
  failures_ = 0;
  began_.reset();
  answer(state.text);
}

void ReservedGpu::answer(const absl::StatusOr<std::string>& id) {
  for (const std::weak_ptr<Question>& asked : std::exchange(questions_, {})) {
    const std::shared_ptr<Question> question = asked.lock();
    if (question == nullptr) continue;
    if (const auto sharer = sharers_.find(question->uid); sharer != sharers_.end() && id.ok())
      sharer->second.id = *id;
    question->on_id(id);
  }
}

void ReservedGpu::fail(const std::string& what, const std::string& uid) {
  // A pod that is silent while its node restarts still holds the GPU of the sharers there.
  const auto holder = holders_.find(uid);
  if (holder != holders_.end() && holder->second.own && !in_use()) doomed_.insert(uid);
  refusal_ = absl::UnavailableError(absl::StrCat("GPU ", gpu_.number, " of node ", gpu_.node,
                                                 " is not reserved: pod ", context_.policy.ns, "/", name(),
                                                 " ", what));
  if (questions_.empty()) LOG_EVERY_N_SEC(WARNING, 10) << refusal_.message();  // Else the binder logs it.
  rests_until_ =
      context_.clock.elapsed() + std::min(kShortestRest * (1 << std::min(failures_++, 16)), kLongestRest);
  review();
}

void ReservedGpu::fail_or_retry(std::string_view verb, const Result& result) {
  const int status = status_of(result);
  if (lacks_permission(result)) {
    const std::string need = absl::StrCat(verb, " pods in namespace ", context_.policy.ns);
    LOG_IF(WARNING, context_.logged.insert(need).second) << "No GPU can be shared until muster may " << need;
    failures_ = 0;
    return fail(absl::StrCat("needs muster to have permission to ", need));
  }
  const std::string what =
      absl::StrCat("could not be ", verb == "get" ? "read" : "created", " (", kube::describe(result), ")");
  if (status == 400 || status == 403 || status == 404 || status == 422) return fail(what);
  // The name makes it safe to ask again, whatever became of this request.
  last_seen_ = {.text = what};
  stale_ = true;
  pause(kRetryPause);
}

bool ReservedGpu::delete_one() {
  const auto holder = std::ranges::find_if(holders_, [&](const auto& entry) {
    const Holder& h = entry.second;
    const bool unwanted = sharers_.empty() && !(h.inherited && context_.awaits_late_bindings);
    return h.own && !h.leaving && (unwanted || h.ended || doomed_.contains(entry.first));
  });
  if (holder == holders_.end()) return false;
  const PodRef pod = holder->second.pod;
  doomed_.insert(pod.uid);
  send(deletion_of(pod), [this, pod](const Result& result) {
    if (const int status = status_of(result);
        status == 200 || status == 202 || status == 404 || status == 409) {
      if (const auto gone = holders_.find(pod.uid); gone != holders_.end()) gone->second.leaving = true;
      return;
    }
    const std::string need = absl::StrCat("delete pods in namespace ", pod.ns);
    LOG_IF(WARNING, context_.logged.insert(absl::StrCat(need, status_of(result))).second)
        << "GPUs that are no longer shared stay reserved until muster can " << need << ": "
        << kube::describe(result);
    pause(3 * kRetryPause);
  });
  return true;
}

void ReservedGpu::send(kube::Request request, std::function<void(const Result&)> on_result) {
  busy_ = true;
  step_ = context_.transport.send(std::move(request),
                                  [this, on_result = std::move(on_result)](const Result& result) {
                                    busy_ = false;
                                    review();
                                    on_result(result);
                                  });
}

void ReservedGpu::pause(absl::Duration duration) {
  busy_ = true;
  step_ = context_.clock.after(duration, [this] {
    busy_ = false;
    advance();
  });
}

}  // namespace muster
