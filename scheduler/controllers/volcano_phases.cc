#include "scheduler/controllers/volcano_phases.h"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/log/log.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "scheduler/kube/json.h"
#include "scheduler/kube/reflector.h"

namespace muster {
namespace {

constexpr const char* kVolcanoApi = "/apis/scheduling.volcano.sh/v1beta1";
constexpr std::string_view kVolcanoResource = "podgroups.scheduling.volcano.sh";
constexpr size_t kMaxPhaseRequests = 4;

struct WireVolcanoGroup {
  struct Spec {
    int min_member = 0;

    void fields(auto& f) { f("minMember", 0, min_member); }
  };
  struct Status {
    std::string phase;

    void fields(auto& f) { f("phase", 0, phase); }
  };

  kube::ObjectMeta metadata;
  Spec spec;
  Status status;

  void fields(auto& f) {
    f("metadata", 0, metadata);
    f("spec", 0, spec);
    f("status", 0, status);
  }
};

// Empty if the pod is in no Volcano PodGroup.
Name volcano_group_of(const PodInfo& pod) {
  if (!pod.membership) return {};
  for (const Referral& referral : pod.membership->referrals) {
    if (referral.object.resource.text() == kVolcanoResource) return referral.object.name;
  }
  return {};
}

// Every kind keeps its pod templates somewhere else, and a Volcano Job also has the field at its top.
void collect_scheduler_names(const kube::Json& json, std::set<Name>& names) {
  if (const std::string& name = json["schedulerName"].as_string(); !name.empty()) names.emplace(name);
  for (const auto& [key, member] : json.members()) collect_scheduler_names(member, names);
  for (const kube::Json& item : json.items()) collect_scheduler_names(item, names);
}

// By the convention that workloads' kinds follow.
std::string resource_of(const kube::OwnerReference& owner) {
  return absl::StrCat(absl::AsciiStrToLower(owner.kind), owner.kind.ends_with('s') ? "es" : "s");
}

std::string owner_path(const Name& ns, const kube::OwnerReference& owner) {
  const std::string_view api = owner.api_version;
  const size_t slash = api.find('/');
  const std::string root = slash == std::string_view::npos
                               ? absl::StrCat("/api/", kube::url_escape(api))
                               : absl::StrCat("/apis/", kube::url_escape(api.substr(0, slash)), "/",
                                              kube::url_escape(api.substr(slash + 1)));
  return absl::StrCat(root, "/namespaces/", kube::url_escape(ns.text()), "/",
                      kube::url_escape(resource_of(owner)), "/", kube::url_escape(owner.name));
}

const kube::OwnerReference* owner_of(const kube::ObjectMeta& metadata) {
  const auto& owners = metadata.owner_references;
  const auto controller = std::ranges::find(owners, true, &kube::OwnerReference::controller);
  if (controller != owners.end()) return &*controller;
  return owners.empty() ? nullptr : &owners.front();
}

}  // namespace

class VolcanoPhases::Writer {
 public:
  Writer(kube::Transport& transport, kube::Clock& clock, std::function<bool()> still_leading)
      : transport_(transport), clock_(clock), still_leading_(std::move(still_leading)) {}

  void serve(std::vector<Name> scheduler_names) {
    if (scheduler_names == served_) return;
    served_ = std::move(scheduler_names);
    for (auto& [key, group] : groups_) review(key, group);
  }

  void set_pod(const PodInfo& pod) {
    const Name name = volcano_group_of(pod);
    if (name.empty() && members_.empty()) return;
    remove_pod(pod.ref.uid);
    if (name.empty()) return;
    const bool bound = !pod.bound_node.empty() && !pod.terminating && pod.phase != PodInfo::Phase::kFailed;
    const Member member{.group = {pod.ref.ns, name},
                        .scheduler = pod.scheduler,
                        .placed = bound || pod.phase == PodInfo::Phase::kSucceeded,
                        .ended = pod.phase != PodInfo::Phase::kLive};
    count(members_[pod.ref.uid] = member, 1);
  }

  void remove_pod(const std::string& uid) {
    if (const auto known = members_.extract(uid)) count(known.mapped(), -1);
  }

  void replace_pods(const std::vector<PodInfo>& pods) {
    for (const auto& [uid, member] : std::exchange(members_, {})) count(member, -1);
    for (const PodInfo& pod : pods) set_pod(pod);
    pods_listed_ = true;
    watch_groups();
  }

  // The informers find out whether the kind can be read, so a cluster without it is asked, and told of, once.
  void kind_is_readable() {
    readable_ = true;
    watch_groups();
  }

 private:
  using Key = std::pair<Name, Name>;  // Namespace and name.
  using Result = absl::StatusOr<kube::Response>;

  struct Member {
    Key group;
    Name scheduler;
    bool placed = false;
    bool ended = false;
  };

  // It lasts while the object or any of its pods exists.
  struct Group {
    std::optional<WireVolcanoGroup> object;
    int pods = 0;
    int placed = 0;
    int ended = 0;
    std::map<Name, int> pods_by_scheduler;
    // Those that its last pod named, or else its owner's templates. Null until either is known.
    std::optional<std::set<Name>> schedulers_without_pods;

    std::string superseded_version;  // A write has shown that the watch has a newer one to bring.
    bool in_line = false;
    bool busy = false;  // With `step`: a request, or the pause after one that failed.
    int failures = 0;
    kube::Handle step;
  };

  void watch_groups() {
    if (reflector_ || !pods_listed_ || !readable_) return;
    reflector_.emplace(
        transport_, clock_,
        kube::Collection{.path = absl::StrCat(kVolcanoApi, "/podgroups"), .optional = true},
        kube::TypedReflector<WireVolcanoGroup>::Callbacks{
            .replace = [this](std::vector<WireVolcanoGroup> all) { replace_groups(std::move(all)); },
            .upsert = [this](WireVolcanoGroup object) { set_group(std::move(object)); },
            .remove = [this](const kube::ObjectMeta& gone) { remove_group(key_of(gone)); }});
  }

  static Key key_of(const kube::ObjectMeta& metadata) {
    return {Name(metadata.namespace_name), Name(metadata.name)};
  }

  void replace_groups(std::vector<WireVolcanoGroup> all) {
    std::set<Key> listed;
    for (WireVolcanoGroup& object : all) {
      listed.insert(key_of(object.metadata));
      set_group(std::move(object));
    }
    for (const auto& [key, group] : groups_) {
      if (!listed.contains(key)) remove_group(key);
    }
  }

  void set_group(WireVolcanoGroup object) {
    const Key key = key_of(object.metadata);
    Group& group = groups_[key];
    const bool same = group.object && group.object->metadata.uid == object.metadata.uid &&
                      owner_uid(group.object->metadata) == owner_uid(object.metadata);
    if (!same) group.schedulers_without_pods.reset();
    group.object = std::move(object);
    review(key, group);
  }

  static std::string_view owner_uid(const kube::ObjectMeta& metadata) {
    const kube::OwnerReference* owner = owner_of(metadata);
    return owner == nullptr ? std::string_view() : owner->uid;
  }

  void remove_group(const Key& key) {
    Group& group = groups_[key];
    group.object.reset();
    review(key, group);
  }

  void count(const Member& member, int sign) {
    Group& group = groups_[member.group];
    group.pods += sign;
    group.placed += member.placed ? sign : 0;
    group.ended += member.ended ? sign : 0;
    int& with_scheduler = group.pods_by_scheduler[member.scheduler];
    with_scheduler += sign;
    if (with_scheduler == 0) group.pods_by_scheduler.erase(member.scheduler);
    if (group.pods == 0) group.schedulers_without_pods = {member.scheduler};
    review(member.group, group);
  }

  // Later, so that a group is never judged halfway through a change.
  void review(const Key& key, Group& group) {
    if (std::exchange(group.in_line, true)) return;
    line_.push_back(key);
    if (line_.size() == 1) wake_ = clock_.after(absl::ZeroDuration(), [this] { work(); });
  }

  void work() {
    for (; !line_.empty() && requests_ < kMaxPhaseRequests; line_.pop_front()) {
      const auto entry = groups_.find(line_.front());
      Group& group = entry->second;
      group.in_line = false;
      if (group.busy) continue;
      if (group.object) {
        advance(entry->first, group);
      } else if (group.pods == 0) {
        groups_.erase(entry);
      }
    }
  }

  // Never `Pending`, under which an operator would not replace a lost pod.
  static std::string_view phase_for(const Group& group) {
    const int minimum = std::max(group.object->spec.min_member, 1);
    if (group.ended == group.pods && (group.pods >= minimum || group.object->status.phase == "Completed")) {
      return "Completed";
    }
    return group.placed >= minimum ? "Running" : "Inqueue";
  }

  void advance(const Key& key, Group& group) {
    const WireVolcanoGroup& object = *group.object;
    if (object.metadata.deletion_timestamp || object.metadata.resource_version == group.superseded_version ||
        phase_for(group) == object.status.phase || !still_leading_()) {
      return;
    }
    if (answers_for(group)) return write_phase(key, group, has_subresource_, std::nullopt);
    const kube::OwnerReference* owner = owner_of(object.metadata);
    if (group.pods == 0 && !group.schedulers_without_pods && owner != nullptr) read_owner(key, group, *owner);
  }

  bool answers_for(const Group& group) const {
    return std::ranges::any_of(served_, [&](const Name& name) {
      if (group.pods > 0) return group.pods_by_scheduler.contains(name);
      return name.text() == "volcano" ||
             (group.schedulers_without_pods && group.schedulers_without_pods->contains(name));
    });
  }

  void read_owner(const Key& key, Group& group, const kube::OwnerReference& owner) {
    send(group, {.path = owner_path(key.first, owner)}, [this, &key, &group, owner](const Result& result) {
      if (!result.ok() || (!result->ok() && result->status != 404)) {
        return retry_later(key, group, absl::StrCat("get ", resource_of(owner), " in ", owner.api_version),
                           result);
      }
      if (group.object && owner_uid(group.object->metadata) == owner.uid && !group.schedulers_without_pods) {
        const kube::Json found = kube::Json::parse(result->body).value_or(kube::Json());
        std::set<Name>& names = group.schedulers_without_pods.emplace();
        if (found["metadata"]["uid"].as_string() == owner.uid) collect_scheduler_names(found["spec"], names);
      }
      review(key, group);
    });
  }

  // Volcano's own CRD has no status subresource, and others' copies of it do. The one that worked last is
  // tried first. The version in the patch keeps it off a namesake.
  void write_phase(const Key& key, Group& group, bool subresource, const std::optional<Result>& other_way) {
    const std::string version = group.object->metadata.resource_version;
    const std::string phase(phase_for(group));
    kube::Json patch;
    patch["metadata"]["resourceVersion"] = version;
    patch["status"]["phase"] = phase;
    kube::Request request{
        .method = "PATCH",
        .path = absl::StrCat(kVolcanoApi, "/namespaces/", kube::url_escape(key.first.text()), "/podgroups/",
                             kube::url_escape(key.second.text()), subresource ? "/status" : ""),
        .content_type = kube::kMergePatch,
        .body = patch.dump()};
    send(group, std::move(request), [=, this, &key, &group](const Result& result) {
      const int status = result.ok() ? result->status : 0;
      // Beside a subresource, a patch of the object succeeds and drops the status.
      const bool written =
          status == 200 &&
          kube::decode<WireVolcanoGroup>(*result).value_or(WireVolcanoGroup()).status.phase == phase;
      if (written) has_subresource_ = subresource;
      if (written || status == 409) {
        group.superseded_version = version;
        group.failures = 0;
        return review(key, group);
      }
      const bool wrong_way = status == 200 || status == 403 || status == 404;
      if (wrong_way && !other_way && group.object && answers_for(group) && still_leading_()) {
        return write_phase(key, group, !subresource, result);
      }
      const bool was_forbidden = wrong_way && other_way && (*other_way)->status == 403;
      retry_later(key, group, "patch podgroups and podgroups/status in scheduling.volcano.sh",
                  was_forbidden ? *other_way : result);
    });
  }

  // A busy group is not erased, so `on_result` may refer to it and to its key.
  void send(Group& group, kube::Request request, std::function<void(const Result&)> on_result) {
    ++requests_;
    group.busy = true;
    group.step = transport_.send(std::move(request),
                                 [this, &group, on_result = std::move(on_result)](const Result& result) {
                                   --requests_;
                                   group.busy = false;
                                   wake_ = clock_.after(absl::ZeroDuration(), [this] { work(); });
                                   on_result(result);
                                 });
  }

  void retry_later(const Key& key, Group& group, const std::string& need, const Result& result) {
    const int status = result.ok() ? result->status : 0;
    if (status != 200 && status != 404 && logged_.emplace(need, status).second) {
      LOG(WARNING) << "Volcano PodGroups such as " << key.first << "/" << key.second
                   << " get no phase from muster until it can " << absl::CEscape(need) << ": "
                   << kube::describe(result);
    }
    // However many groups fail, they add about ten requests a second.
    const absl::Duration longest = std::max(absl::Seconds(4), absl::Milliseconds(100) * ++resting_);
    const absl::Duration pause = absl::Milliseconds(200) * (1 << std::min(group.failures++, 16));
    group.busy = true;
    group.step = clock_.after(std::min(pause, longest), [this, &key, &group] {
      --resting_;
      group.busy = false;
      review(key, group);
    });
  }

  kube::Transport& transport_;
  kube::Clock& clock_;
  std::function<bool()> still_leading_;
  std::vector<Name> served_;
  bool pods_listed_ = false;
  bool readable_ = false;

  absl::flat_hash_map<std::string, Member> members_;  // By UID.
  std::map<Key, Group> groups_;
  std::deque<Key> line_;
  size_t requests_ = 0;
  int resting_ = 0;
  bool has_subresource_ = false;
  std::set<std::pair<std::string, int>> logged_;
  kube::Handle wake_;
  std::optional<kube::TypedReflector<WireVolcanoGroup>> reflector_;
};

VolcanoPhases::VolcanoPhases(kube::Transport& transport, kube::Clock& clock,
                             std::function<bool()> still_leading)
    : writer_(std::make_unique<Writer>(transport, clock, std::move(still_leading))) {}

VolcanoPhases::~VolcanoPhases() = default;

void VolcanoPhases::serve(std::vector<Name> scheduler_names) { writer_->serve(std::move(scheduler_names)); }

void VolcanoPhases::hear(const Change& change) {
  if (const auto* set = std::get_if<Set<PodInfo>>(&change)) {
    writer_->set_pod(set->info);
  } else if (const auto* remove = std::get_if<Remove<PodInfo>>(&change)) {
    writer_->remove_pod(remove->info.ref.uid);
  } else if (const auto* replace = std::get_if<Replace<PodInfo>>(&change)) {
    writer_->replace_pods(replace->all);
  } else if (const auto* declared = std::get_if<DeclarationChange>(&change)) {
    if (declared->resource.text() == kVolcanoResource) writer_->kind_is_readable();
  }
}

}  // namespace muster
