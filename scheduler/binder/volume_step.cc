#include "scheduler/binder/volume_step.h"

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include <absl/strings/str_cat.h>

#include "framework/storage_objects.h"
#include "scheduler/binder/replies.h"
#include "scheduler/binder/wire_volumes.h"
#include "scheduler/kube/json.h"

namespace muster::binder {
namespace {

using kube::Json;

constexpr absl::Duration kPatience = absl::Seconds(600);
constexpr absl::Duration kShortestPause = absl::Milliseconds(50);
constexpr absl::Duration kLongestPause = absl::Seconds(2);

bool reaches_node(const LiveVolume::Terms& terms, const LiveNode& node) {
  const auto holds = [&](const LiveVolume::Expression& expression) {
    const auto op = Requirement::parse_operator(expression.op);
    if (!op) return false;
    const Requirement requirement{
        .op = *op, .values = std::vector<Name>(expression.values.begin(), expression.values.end())};
    const auto label = node.metadata.labels.find(expression.key);
    if (label == node.metadata.labels.end()) return requirement.accepts(nullptr);
    const Name value(label->second);
    return requirement.accepts(&value);
  };
  return std::ranges::any_of(terms.any, [&](const LiveVolume::Term& term) {
    return !(term.on_labels.empty() && term.on_fields.empty()) && std::ranges::all_of(term.on_labels, holds);
  });
}

std::string volume_path(std::string_view name) {
  return absl::StrCat("/api/v1/persistentvolumes/", kube::url_escape(name));
}

struct Member {
  PodRef pod;
  Name node;
};

// Each claim goes round one loop: read how things stand, write if the choice holds and is not yet written,
// and pause. So a conflict, a lost reply and an earlier process's write need no handling of their own.
class VolumeStep final : public Preparation {
 public:
  VolumeStep(kube::Transport& transport, kube::Clock& clock, std::span<const Placement> placements,
             OnDone on_done)
      : transport_(transport), clock_(clock), on_done_(std::move(on_done)) {
    std::map<Name, Claim*> by_name;
    for (const Placement& placement : placements) {
      members_.push_back({placement.pod, placement.node});
      for (const VolumeChoice& choice : placement.reservation.volumes) {
        Claim*& claim = by_name[choice.claim];
        if (claim == nullptr) claim = &claims_.emplace_back(Task{placement.pod}, choice);
        claim->users.push_back(members_.back());
      }
    }
    unchecked_ = unfinished_ = claims_.size();
    for (Claim& claim : claims_) look(claim);
    roll_call_.pending = clock_.after(kLongestPause, [this] { call_roll(0); });
    deadline_ = clock_.after(kPatience, [this] { time_out(); });
  }

 private:
  // A chain of requests and pauses, one at a time.
  struct Task {
    PodRef pod;  // Who is refused if it fails.
    kube::Handle pending;
    int failures = 0;
    int forbidden = 0;
  };
  struct Claim {
    Task task;
    VolumeChoice choice;
    std::vector<Member> users;
    bool checked = false;  // The choice has been seen to hold.
    bool written = false;
    bool bound = false;
    kube::Callback held_write;

    std::string path() const {
      return absl::StrCat("/api/v1/namespaces/", kube::url_escape(task.pod.ns.text()),
                          "/persistentvolumeclaims/", kube::url_escape(short_name(choice.claim)));
    }
  };

  void finish(std::optional<Failure> failure) {
    for (Claim& claim : claims_) claim.task.pending.reset();
    for (Task& task : last_calls_) task.pending.reset();
    roll_call_.pending.reset();
    deadline_.reset();
    on_done_(std::move(failure));
  }

  void fail(const Claim& claim, const auto&... words) {
    finish(Failure{claim.task.pod.uid, absl::StrCat("persistentvolumeclaim \"",
                                                    short_name(claim.choice.claim), "\" ", words..., ".")});
  }

  void time_out() {
    const auto unbound = std::ranges::find(claims_, false, &Claim::bound);
    if (unbound == claims_.end()) {
      return finish(Failure{members_.front().pod.uid, "the gang's members could not be read."});
    }
    fail(*unbound, "was not bound within ", absl::ToInt64Seconds(kPatience), " s");
  }

  // After a request that did not go through: tries `again` later, unless that cannot help.
  void recover(Task& task, const Result& result, kube::Callback again) {
    const Reply reply = classify(result);
    if (reply == Reply::kDenied || (reply == Reply::kForbidden && ++task.forbidden > kForbiddenRetries)) {
      return finish(Failure{task.pod.uid,
                            absl::StrCat("the pod's volumes could not be bound: ", kube::describe(result))});
    }
    task.pending = clock_.after(pause_after(result, task.failures++), std::move(again));
  }

  // `then` gets null if there is no such object.
  template <typename Live>
  void get(Task& task, const std::string& path, const std::function<void(const Live*)>& then) {
    task.pending = transport_.send({.path = path}, [this, &task, path, then](const Result& result) {
      if (result.ok() && result->status == 404 && kube::refusal(*result).reason == "NotFound")
        return then(nullptr);
      if (result.ok() && result->ok()) {
        const absl::StatusOr<Live> live = kube::decode<Live>(*result);
        if (live.ok() && !live->metadata.uid.empty()) return then(&*live);
      }
      recover(task, result, [this, &task, path, then] { get<Live>(task, path, then); });
    });
  }

  void look(Claim& claim) {
    get<LiveClaim>(claim.task, claim.path(), [this, &claim](const LiveClaim* live) {
      if (live == nullptr || live->metadata.uid != claim.choice.claim_uid.text() ||
          live->metadata.deletion_timestamp) {
        return fail(claim, "was deleted");
      }
      const std::string& volume = live->spec.volume_name;
      if (volume.empty()) return pursue(claim, *live);
      if (!live->metadata.annotations.contains(kBindCompletedAnnotation)) return wait(claim);
      if (volume != claim.choice.volume.text()) return check_volume(claim, volume);
      succeed(claim);
    });
  }

  void pursue(Claim& claim, const LiveClaim& live) {
    const auto selected = live.metadata.annotations.find(kSelectedNodeAnnotation);
    if (selected != live.metadata.annotations.end()) {
      if (selected->second != claim.choice.selected_node.text()) {
        return fail(claim, "is being provisioned for node \"", selected->second, "\"");
      }
      claim.written = true;
      return wait(claim);
    }
    if (!claim.choice.volume.empty()) return pursue_volume(claim);
    if (claim.written)
      return fail(claim, "could not be provisioned for node \"", claim.choice.selected_node, "\"");
    Json patch;
    patch["metadata"]["annotations"][kSelectedNodeAnnotation] = claim.choice.selected_node.text();
    write(claim, claim.path(), live.metadata, std::move(patch));
  }

  void pursue_volume(Claim& claim) {
    const std::string path = volume_path(claim.choice.volume.text());
    get<LiveVolume>(claim.task, path, [this, &claim, path](const LiveVolume* live) {
      const VolumeChoice& choice = claim.choice;
      const auto lose = [&](std::string_view how) {
        fail(claim, "cannot have persistentvolume \"", choice.volume, "\", which ", how);
      };
      if (live == nullptr || live->metadata.uid != choice.volume_uid.text() ||
          live->metadata.deletion_timestamp) {
        return lose("was deleted");
      }
      Json patch;
      if (const auto& ref = live->spec.claim_ref) {
        if (ref->uid == choice.claim_uid.text()) {
          claim.written = true;
          return wait(claim);
        }
        if (!ref->uid.empty() || absl::StrCat(ref->ns, "/", ref->name) != choice.claim.text()) {
          return lose("another claim has taken");
        }
      } else if (claim.written || live->status.phase != "Available") {
        return lose("is no longer available to it");
      } else {
        patch["metadata"]["annotations"][kBoundByControllerAnnotation] = "yes";
      }
      patch["spec"]["claimRef"] = Json::Object{{"kind", "PersistentVolumeClaim"},
                                               {"apiVersion", "v1"},
                                               {"namespace", claim.task.pod.ns.text()},
                                               {"name", short_name(choice.claim)},
                                               {"uid", choice.claim_uid.text()}};
      write(claim, path, live->metadata, std::move(patch));
    });
  }

  // No write is ever undone, so none is sent until every choice of the Start has been seen to hold.
  void write(Claim& claim, std::string path, const kube::ObjectMeta& seen, Json patch) {
    patch["metadata"]["resourceVersion"] = seen.resource_version;
    kube::Request request{
        .method = "PATCH", .path = std::move(path), .content_type = kube::kMergePatch, .body = patch.dump()};
    claim.held_write = [this, &claim, request = std::move(request)] {
      claim.task.pending = transport_.send(request, [this, &claim](const Result& result) {
        if (classify(result) != Reply::kAccepted)
          return recover(claim.task, result, [this, &claim] { look(claim); });
        claim.written = true;
        wait(claim);
      });
    };
    mark_checked(claim);
    if (claim.held_write && unchecked_ == 0) std::exchange(claim.held_write, nullptr)();
  }

  void mark_checked(Claim& claim) {
    if (std::exchange(claim.checked, true) || --unchecked_ > 0) return;
    for (Claim& each : claims_) {
      if (each.held_write) std::exchange(each.held_write, nullptr)();
    }
  }

  void wait(Claim& claim) {
    mark_checked(claim);
    claim.task.failures = claim.task.forbidden = 0;
    const absl::Duration pause = std::clamp((clock_.elapsed() - started_) / 4, kShortestPause, kLongestPause);
    claim.task.pending = clock_.after(pause, [this, &claim] { look(claim); });
  }

  // The claim is bound to a volume that the cycle has not seen.
  void check_volume(Claim& claim, const std::string& name) {
    get<LiveVolume>(claim.task, volume_path(name), [this, &claim, name](const LiveVolume* live) {
      if (live == nullptr) return fail(claim, "bound to non-existent persistentvolume \"", name, "\"");
      if (!live->spec.node_affinity.required) return succeed(claim);
      check_reach(claim, std::make_shared<const LiveVolume>(*live), 0);
    });
  }

  void check_reach(Claim& claim, const std::shared_ptr<const LiveVolume>& volume, size_t user) {
    if (user == claim.users.size()) return succeed(claim);
    const std::string node = claim.users[user].node.str();
    claim.task.pod = claim.users[user].pod;
    get<LiveNode>(claim.task, absl::StrCat("/api/v1/nodes/", kube::url_escape(node)),
                  [this, &claim, volume, user, node](const LiveNode* live) {
                    if (live != nullptr && reaches_node(*volume->spec.node_affinity.required, *live)) {
                      return check_reach(claim, volume, user + 1);
                    }
                    fail(claim, "got persistentvolume \"", volume->metadata.name,
                         "\", which does not reach node \"", node, "\"");
                  });
  }

  // The dry runs of a gang's binds are old by now, so its members are read once more.
  void succeed(Claim& claim) {
    claim.bound = true;
    mark_checked(claim);
    if (--unfinished_ > 0) return;
    if (members_.size() == 1) return finish(std::nullopt);
    roll_call_.pending.reset();
    unfinished_ = members_.size();
    for (const Member& member : members_) {
      check_member(last_calls_.emplace_back(), member, [this] {
        if (--unfinished_ == 0) finish(std::nullopt);
      });
    }
  }

  void check_member(Task& task, const Member& member, const std::function<void()>& then) {
    task.pod = member.pod;
    task.pending =
        transport_.send({.path = pod_path(member.pod)}, [this, &task, &member, then](const Result& result) {
          const std::optional<LivePod> live = read_pod(member.pod, result);
          if (!live)
            return recover(task, result, [this, &task, &member, then] { check_member(task, member, then); });
          if (live->gone || live->terminating || (!live->node.empty() && live->node != member.node.text())) {
            return finish(Failure{member.pod.uid,
                                  "the pod was deleted or bound elsewhere while it waited for volumes."});
          }
          task.failures = task.forbidden = 0;
          then();
        });
  }

  // Reads the members in turn, over and over, so that a deleted one frees the room of all.
  void call_roll(size_t next) {
    if (next < members_.size()) {
      check_member(roll_call_, members_[next], [this, next] { call_roll(next + 1); });
    } else {
      roll_call_.pending = clock_.after(kLongestPause, [this] { call_roll(0); });
    }
  }

  kube::Transport& transport_;
  kube::Clock& clock_;
  OnDone on_done_;
  const absl::Duration started_ = clock_.elapsed();
  std::vector<Member> members_;
  std::deque<Claim> claims_;
  size_t unchecked_ = 0;
  size_t unfinished_ = 0;  // Claims, and then last calls.
  Task roll_call_;
  std::deque<Task> last_calls_;
  kube::Handle deadline_;
};

}  // namespace

std::unique_ptr<Preparation> bind_volumes(kube::Transport& transport, kube::Clock& clock,
                                          std::span<const Placement> placements,
                                          const Preparation::OnDone& on_done) {
  const auto has_choices = [](const Placement& placement) { return !placement.reservation.volumes.empty(); };
  if (std::ranges::none_of(placements, has_choices)) return nullptr;
  return std::make_unique<VolumeStep>(transport, clock, placements, on_done);
}

}  // namespace muster::binder
