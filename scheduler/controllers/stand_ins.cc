#include "scheduler/controllers/stand_ins.h"

#include <algorithm>
#include <list>
#include <utility>

#include <absl/log/log.h>
#include <absl/strings/str_cat.h>

#include "scheduler/kube/wire.h"

namespace muster {
namespace {

struct WireCreated {
  kube::ObjectMeta metadata;

  void fields(auto& f) { f("metadata", 1, metadata); }
};

// A stand-in that asks for somewhat more than is needed by now stays, or each sharer that left would replace
// one.
bool is_near_enough(const Resources& requests, const StandIn& wanted) {
  const auto covers = [](int64_t has, int64_t needs) { return has >= needs && has - needs <= needs; };
  return requests[kSharedGpu] == wanted.gpus && covers(requests[kCpu], wanted.cpu) &&
         covers(requests[kMemory], wanted.memory);
}

}  // namespace

StandIns::StandIns(kube::Transport& transport, kube::Clock& clock, std::vector<Name> served_shards,
                   Survey survey, std::function<bool()> may_write)
    : transport_(transport),
      clock_(clock),
      survey_(std::move(survey)),
      may_write_(std::move(may_write)),
      maker_(std::move(served_shards)) {}

void StandIns::configure(const Policy& policy) {
  maker_.rename(policy.scheduler_names.front());
  if (std::exchange(policy_, policy.gpu_sharing) != policy.gpu_sharing) chores_.clear();
  note_change();
}

void StandIns::hear(const Change& change) {
  if (const auto* set = std::get_if<Set<PodInfo>>(&change)) {
    set_pod(set->info);
  } else if (const auto* remove = std::get_if<Remove<PodInfo>>(&change)) {
    remove_pod(remove->info.ref.uid);
  } else if (const auto* replace = std::get_if<Replace<PodInfo>>(&change)) {
    unbound_sharers_.clear();
    existing_.clear();
    for (const PodInfo& pod : replace->all) set_pod(pod);
  } else if (std::holds_alternative<Set<NodeInfo>>(change) ||
             std::holds_alternative<Remove<NodeInfo>>(change)) {
    note_change();
  }
}

void StandIns::set_pod(const PodInfo& pod) {
  if (pod.shape->share.devices > 0 && pod.bound_node.empty()) {
    unbound_sharers_.insert(pod.ref.uid);
    return note_change();
  }
  remove_pod(pod.ref.uid);
  if (pod.scheduler.text() != kNoScheduler || pod.terminating) return;
  const Name* placement = pod.labels.find(kStandInLabel);
  if (placement == nullptr || maker_.name_on(pod).empty()) return;
  const std::optional<Wait>& condition = pod.revision.condition;
  existing_[pod.ref.uid] = {.pod = pod.ref,
                            .placement = *placement,
                            .requests = pod.shape->requests,
                            .pending = pod.bound_node.empty() && pod.phase == PodInfo::Phase::kLive,
                            .marked = condition && condition->reason == Wait::Reason::kUnschedulable};
  note_change();
}

void StandIns::remove_pod(const std::string& uid) {
  if (unbound_sharers_.erase(uid) + existing_.erase(uid) > 0) note_change();
}

void StandIns::start() {
  busy_ = false;
  note_change();
}

void StandIns::note_change() {
  changed_ = true;
  const bool nothing_to_do = existing_.empty() && (!policy_.stand_ins || unbound_sharers_.empty());
  if (nothing_to_do || std::exchange(busy_, true)) return;
  step_ = clock_.after(kPassPause, [this] { begin_pass(); });
}

void StandIns::begin_pass() {
  changed_ = false;
  if (!policy_.stand_ins) return want({});
  survey_({unbound_sharers_.begin(), unbound_sharers_.end()});
}

// Names follow from the content, so creating one twice, as after a lost reply, is harmless.
void StandIns::want(const std::vector<StandIn>& wanted) {
  std::list<const Existing*> spare;
  for (const auto& [uid, existing] : existing_) spare.push_back(&existing);
  const auto keep_one = [&](const auto& suits) {
    const auto kept = std::ranges::find_if(
        spare, [&](const Existing* e) { return e->pending && e->pod.ns == policy_.ns && suits(*e); });
    if (kept == spare.end()) return false;
    if (!(*kept)->marked) chores_.push_back(marking_of((*kept)->pod));
    spare.erase(kept);
    return true;
  };

  std::vector<std::pair<const StandIn*, std::string>> missing;
  std::map<std::string, int> copies;
  for (const StandIn& stand_in : policy_.stand_ins ? std::span(wanted) : std::span<const StandIn>()) {
    const std::string digest = digest_of(absl::StrCat(maker_.mark(), stand_in.placement.dump(), stand_in.gpus,
                                                      "/", stand_in.cpu, "/", stand_in.memory));
    std::string name =
        absl::StrCat(slug_of(maker_.scheduler().text(), 50), "-stand-in-", digest, "-", copies[digest]++);
    if (!keep_one([&](const Existing& e) { return e.pod.name == name; }))
      missing.emplace_back(&stand_in, std::move(name));
  }
  for (const auto& [stand_in, name] : missing) {
    const Name placement(digest_of(stand_in->placement.dump()));
    if (!keep_one([&](const Existing& e) {
          return e.placement == placement && is_near_enough(e.requests, *stand_in);
        }))
      chores_.push_back(creation_of(policy_.ns, pod_for(*stand_in, name)));
  }
  // First, so that the autoscaler never sees the old and the new together.
  for (const Existing* existing : spare) chores_.push_front(deletion_of(existing->pod));
  work();
}

kube::Json StandIns::pod_for(const StandIn& stand_in, const std::string& name) const {
  kube::Json pod = own_pod(maker_, name);
  pod["metadata"]["labels"][kStandInLabel.text()] = digest_of(stand_in.placement.dump());
  for (const auto& [key, value] : stand_in.placement.members()) pod["spec"][key] = value;
  kube::Json container =
      own_container("stand-in", policy_.image.empty() ? "never-pulled" : policy_.image, stand_in.gpus);
  container["resources"]["requests"] =
      kube::Json::Object{{"cpu", absl::StrCat(stand_in.cpu, "m")}, {"memory", absl::StrCat(stand_in.memory)}};
  pod["spec"]["containers"].push_back(std::move(container));
  return pod;
}

kube::Request StandIns::marking_of(const PodRef& pod) const {
  kube::Json patch;
  patch["metadata"]["uid"] = pod.uid;
  patch["status"]["conditions"].push_back(kube::Json::Object{
      {"type", "PodScheduled"},
      {"status", "False"},
      {"reason", "Unschedulable"},
      {"lastTransitionTime", kube::format_time(clock_.now())},
      {"message",
       "This pod shows autoscalers the GPUs that pods with a share of one wait for. It never runs."}});
  return {.method = "PATCH",
          .path = path_to(pod.ns, pod.name) + "/status",
          .content_type = kube::kStrategicMergePatch,
          .body = patch.dump()};
}

void StandIns::work() {
  if (!chores_.empty() && !may_write_()) {
    chores_.clear();
    changed_ = true;
  }
  if (chores_.empty()) {
    busy_ = false;
    if (changed_) note_change();
    return;
  }
  const kube::Request request = std::move(chores_.front());
  chores_.pop_front();
  step_ = transport_.send(request, [this, request](const Result& result) { conclude(request, result); });
}

void StandIns::conclude(const kube::Request& request, const Result& result) {
  const bool creates = request.method == "POST";
  const int status = result.ok() ? result->status : 0;
  absl::Duration pause = kRequestPause;
  if (status == 201) {
    const kube::ObjectMeta made = kube::decode<WireCreated>(*result).value_or(WireCreated()).metadata;
    chores_.push_front(marking_of({Name(made.namespace_name), made.name, made.uid}));
  } else if (status / 100 != 2 && status != 409 && (creates || status != 404)) {
    const std::string need = absl::StrCat(creates                      ? "create pods"
                                          : request.method == "DELETE" ? "delete pods"
                                                                       : "patch pods/status",
                                          " in namespace ", policy_.ns);
    LOG_IF(WARNING, logged_.insert(absl::StrCat(need, status)).second)
        << "Stand-in pods are not kept up to date until muster can " << need << ": "
        << kube::describe(result);
    // A refusal of one pod, as by a quota or a policy, says nothing of the others.
    if (status == 0 || lacks_permission(result))
      std::erase_if(chores_, [&](const kube::Request& chore) { return chore.method == request.method; });
    changed_ = true;
    pause = 5 * kRequestPause;
  }
  step_ = clock_.after(pause, [this] { work(); });
}

}  // namespace muster
