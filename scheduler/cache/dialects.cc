#include "scheduler/cache/dialects.h"

#include <array>
#include <initializer_list>
#include <utility>

#include "scheduler/cache/dialect_coscheduling.h"
#include "scheduler/cache/dialect_kai.h"
#include "scheduler/cache/dialect_kubernetes.h"
#include "scheduler/cache/dialect_kueue.h"
#include "scheduler/cache/dialect_volcano.h"
#include "scheduler/cache/kinds.h"
#include "scheduler/cache/owner_jobs.h"
#include "scheduler/cache/owner_jobset.h"
#include "scheduler/cache/owner_kubeflow.h"
#include "scheduler/cache/owner_leader_worker_set.h"
#include "scheduler/cache/owner_ray.h"

namespace muster::cache {
namespace {

using FindCandidate = std::optional<Candidate> (*)(const PodView&);

// In each list, the first that knows a pod speaks for it.
constexpr std::array<FindCandidate, 4> kGroupDialects = {kubernetes::candidate, coscheduling::candidate,
                                                         volcano::candidate, kai::candidate};
constexpr std::array<FindCandidate, 5> kOwnerKinds = {
    leader_worker_set::candidate, ray::candidate, jobset::candidate, kubeflow::candidate, jobs::candidate};

std::optional<Candidate> first_candidate(const auto& finders, const PodView& view) {
  for (const FindCandidate find : finders) {
    if (std::optional<Candidate> candidate = find(view)) return candidate;
  }
  return std::nullopt;
}

// The keys that mean the same on a pod, an owner and a PodGroup.
void read_shared_keys(const Keys& keys, GangTerms& terms) {
  kai::read_keys(keys, terms);
  volcano::read_keys(keys, terms);
  kueue::read_keys(keys, terms);
}

// Has the pod consult the candidate's object for the size, and wait for it if nothing else tells.
void take_size(Candidate& candidate, bool declared, Membership& membership) {
  const bool sized = membership.own.size.min_members > 0;
  if (sized && membership.labelled) return;
  GangSize& implied = membership.implied.size;
  implied = {.min_members = candidate.min_members, .subgang = sized ? Name() : candidate.subgang};
  const bool unknown = !sized && candidate.min_members == 0;
  // Until its owner says otherwise, a pod that asked for no gang is in none.
  implied.alone = unknown && !declared && membership.own.size.role_minimums.empty();
  if (candidate.referrals.empty()) return;
  for (size_t i = 0; i < std::max<size_t>(candidate.guesses, 1); ++i)
    candidate.referrals[i].gives_size = true;
  Referral& source = candidate.referrals.front();
  if (unknown && declared) source.need = Referral::Need::kAlways;
  if (unknown && !declared && !candidate.opt_in && candidate.awaits_owner) {
    source.need = Referral::Need::kIfReadable;
  }
}

// Other members may ask for this pod's role, so it keeps one even where its own keys give the size.
void take_role(const Candidate& gang, const Candidate& sizer, Membership& membership, PodInfo& info) {
  if (info.role.empty()) info.role = gang.role.empty() ? sizer.role : gang.role;
  // No pod would fill the owner's roles if a group names them otherwise.
  if (info.role != sizer.role) membership.own_roles = true;
}

class DeclarationInformer final : public kube::Reflector::Listener {
 public:
  using Decode = std::function<absl::StatusOr<Declaration>(const kube::Source&)>;

  DeclarationInformer(const ObjectKind& kind, Name version, Decode decode,
                      const std::function<void(Change)>& on_change, std::function<void()> on_answer)
      : kind_(kind),
        version_(std::move(version)),
        decode_(std::move(decode)),
        on_change_(on_change),
        on_answer_(std::move(on_answer)) {}

  void begin_list() override { staged_.clear(); }
  void stage(const kube::Source& object) override { staged_.push_back(read(object)); }
  void replace() override {
    send(DeclarationChange::Action::kReplace, std::exchange(staged_, {}));
    on_answer_();
  }
  void upsert(const kube::Source& object) override { send(DeclarationChange::Action::kSet, {read(object)}); }
  void remove(const kube::Source& object) override {
    send(DeclarationChange::Action::kRemove, {read(object)});
  }
  void unavailable() override { on_answer_(); }

 private:
  // An object that cannot be read holds back its own pods, and says why.
  Declaration read(const kube::Source& object) const {
    absl::StatusOr<Declaration> decoded = decode_(object);
    Declaration declaration = decoded.ok() ? *std::move(decoded) : unreadable(object, decoded.status());
    std::string& invalid = declaration.terms.invalid;
    if (!invalid.empty()) {
      invalid = absl::StrCat(kind_.kind, " ", in_quotes(declaration.key.name.text()), ": ", invalid);
    }
    return declaration;
  }

  Declaration unreadable(const kube::Source& object, const absl::Status& error) const {
    Declaration declaration = declaration_of(kind_, kube::metadata_of(object));
    declaration.terms.invalid = absl::StrCat("muster cannot read it: ", error.message());
    if (kind_.kind.text() == "Queue") {
      declaration.queue = QueueSpec{.name = declaration.key.name, .fault = declaration.terms.invalid};
    }
    return declaration;
  }

  void send(DeclarationChange::Action action, std::vector<Declaration> objects) const {
    const size_t aliases = kind_.found_by_uid ? objects.size() : 0;
    for (size_t i = 0; i < aliases; ++i) {
      Declaration alias = objects[i];
      alias.key.name = uid_alias(alias.uid);
      objects.push_back(std::move(alias));
    }
    on_change_(DeclarationChange{action, kind_.resource, version_, std::move(objects)});
  }

  const ObjectKind& kind_;
  Name version_;
  Decode decode_;
  const std::function<void(Change)>& on_change_;
  std::function<void()> on_answer_;
  std::vector<Declaration> staged_;
};

void watch_versions(Kinds& kinds, const ObjectKind& kind, std::initializer_list<const char*> versions,
                    const DeclarationInformer::Decode& decode) {
  for (const char* version : versions) {
    // The groups that every cluster serves have no dot.
    kube::Collection collection{
        .path = absl::StrCat("/apis/", kind.group(), "/", version, "/", kind.plural()),
        .optional = true,
        .often_absent = kind.group().contains('.')};
    kinds.all.emplace_back(std::move(collection),
                           [&kind, version, decode](const auto& on_change, auto on_answer) {
                             return std::make_unique<DeclarationInformer>(kind, Name(version), decode,
                                                                          on_change, std::move(on_answer));
                           });
  }
}

template <class Wire>
DeclarationInformer::Decode through(Declaration (*decode)(const Wire&)) {
  return [decode](const kube::Source& object) -> absl::StatusOr<Declaration> {
    Wire wire;
    if (absl::Status status = kube::read_into(object, wire); !status.ok()) return status;
    return decode(wire);
  };
}

}  // namespace

Declaration declaration_of(const ObjectKind& kind, const kube::ObjectMeta& metadata) {
  Declaration declaration{.key = {kind.resource, Name(metadata.namespace_name), Name(metadata.name)},
                          .uid = Name(metadata.uid)};
  declaration.gang = gang_name(absl::AsciiStrToLower(kind.kind.text()), declaration.key.name);
  const Keys keys(metadata, declaration.terms.invalid);
  if (const Name queue = keys.label(kQueueLabel.text()).name(); !queue.empty()) {
    declaration.terms.queue = {QueueChoice::Source::kMuster, queue};
  }
  read_shared_keys(keys, declaration.terms);
  return declaration;
}

void read_dialects(const wire::Pod& pod, const Keys& keys, bool from_owner, Membership& membership,
                   PodInfo& info) {
  const PodView view{pod, keys, info};
  read_shared_keys(keys, membership.implied);
  kai::read_scheduler_name(view, membership.implied);
  kueue::read_topology(view, membership.implied);

  std::optional<Candidate> owner = first_candidate(kOwnerKinds, view);
  std::optional<Candidate> group = first_candidate(kGroupDialects, view);
  // Kueue counts all of a framework's pods, even those that cannot exist yet.
  if (!group && (!owner || owner->opt_in)) group = kueue::candidate(view);
  if (!group && !owner) return;

  Candidate& gang = group ? *group : *owner;
  const int32_t own_minimum = membership.own.size.min_members;
  membership.asked = group || from_owner || membership.labelled || own_minimum > 1;
  if (membership.asked || !membership.implied.ungrouped) {
    Candidate& sizer = from_owner && owner ? *owner : gang;
    if (!membership.asked && gang.opt_in && own_minimum == 1 && membership.own.size.role_minimums.empty()) {
      membership.implied.size.alone = true;
    } else {
      take_size(sizer, group || from_owner, membership);
    }
    if (!membership.labelled) {
      membership.gang = gang.gang;
      membership.run = gang.run;
    }
    take_role(gang, sizer, membership, info);
  }
  for (std::optional<Candidate>* source : {&group, &owner}) {
    if (!*source) continue;
    for (Referral& referral : (*source)->referrals) {
      const bool is_the_gang = referral.gives_size && !group && !membership.labelled;
      referral.gives_run = referral.gives_run && is_the_gang;
      referral.gives_name = (*source)->guesses > 0 && is_the_gang;
      membership.referrals.push_back(std::move(referral));
    }
  }
}

void watch_declarations(Kinds& kinds) {
  const auto watch = [&](const ObjectKind& kind, std::initializer_list<const char*> versions, auto decode) {
    watch_versions(kinds, kind, versions, through(decode));
  };
  watch(jobs::kJob, {"v1"}, jobs::decode_job);
  watch(jobs::kStatefulSet, {"v1"}, jobs::decode_stateful_set);
  watch(jobset::kJobSet, {"v1alpha2"}, jobset::decode_job_set);
  watch(jobset::kTrainJob, {"v1alpha1"}, jobset::decode_train_job);
  watch(leader_worker_set::kKind, {"v1"}, leader_worker_set::decode);
  watch(kubeflow::kPyTorchJob, {"v1"}, kubeflow::decode_job<kubeflow::kPyTorchJob>);
  watch(kubeflow::kTfJob, {"v1"}, kubeflow::decode_job<kubeflow::kTfJob>);
  watch(kubeflow::kMpiJob, {"v1", "v2beta1"}, kubeflow::decode_job<kubeflow::kMpiJob>);
  watch(ray::kCluster, {"v1"}, ray::decode_cluster);

  watch(coscheduling::kPodGroup, {"v1alpha1"}, coscheduling::decode_pod_group);
  watch(volcano::kPodGroup, {"v1beta1"}, volcano::decode_pod_group);
  watch(volcano::kQueue, {"v1beta1"}, volcano::decode_queue);
  watch(kai::kPodGroup, {"v2alpha2"}, kai::decode_pod_group);
  watch(kai::kQueue, {"v2"}, kai::decode_queue);
  watch(kubernetes::kWorkload, {"v1alpha1"}, kubernetes::decode_workload);
  watch(kubernetes::kPodGroup, {"v1alpha2", "v1alpha3", "v1beta1"}, kubernetes::decode_pod_group);
}

}  // namespace muster::cache
