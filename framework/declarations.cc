#include "framework/declarations.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/node_hash_map.h>
#include <absl/hash/hash.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

namespace muster {
namespace {

struct ObjectKeyHash {
  size_t operator()(const ObjectKey& key) const { return absl::HashOf(key.resource, key.ns, key.name); }
};

// Hashes and compares by value.
struct SameMembership {
  using Pointer = std::shared_ptr<const Membership>;

  size_t operator()(const Pointer& membership) const {
    size_t hash = absl::HashOf(membership->gang, membership->run);
    for (const Referral& referral : membership->referrals) {
      hash = absl::HashOf(hash, ObjectKeyHash()(referral.object), referral.part);
    }
    return hash;
  }
  bool operator()(const Pointer& a, const Pointer& b) const { return a == b || *a == *b; }
};

// What holds for every pod of one Membership.
struct Ruling {
  GangTerms terms;
  Name gang;
  Name run;
  std::string undeclared;

  bool operator==(const Ruling&) const = default;
};

// Completes a ruling that holds the pod's own terms and what objects say.
void add_implied(const Membership& membership, const GangSize* declared, Ruling& ruling) {
  ruling.terms.fill_from(membership.implied);
  const bool says_size = declared != nullptr && *declared != GangSize{};
  GangSize& size = ruling.terms.size = says_size ? *declared : membership.implied.size;
  if (membership.labelled) {
    size.alone = false;
    size.subgang = {};
  }
  if (membership.own_roles) size.role_minimums = membership.own.size.role_minimums;
  if (membership.own.size.min_members > 0) {
    size.min_members = membership.own.size.min_members;
    size.live_only = false;
  }
  if (ruling.terms.ungrouped && !membership.asked) {
    size.alone = true;
  } else if (size.alone && !ruling.terms.topology.required.empty()) {
    // Pods that need not start together still have to share a domain.
    size = {.min_members = 1, .subgang = size.subgang};
  }
}

void write_ruling(Ruling ruling, PodInfo& pod) {
  GangTerms& terms = ruling.terms;
  if (terms.size.alone || (terms.size.live_only && pod.phase == PodInfo::Phase::kSucceeded)) {
    terms.size = {};
    pod.gang_name = pod.gang_run = {};
  } else {
    pod.gang_name =
        terms.size.subgang.empty() ? ruling.gang : Name(absl::StrCat(ruling.gang, "/", terms.size.subgang));
    pod.gang_run = std::move(ruling.run);
  }
  pod.min_members = terms.size.min_members;
  pod.role_minimums = std::move(terms.size.role_minimums);
  pod.topology = std::move(terms.topology);
  pod.queue_name = std::move(terms.queue.name);
  pod.queue_is_default = terms.queue.source == QueueChoice::Source::kDialectDefault;
  pod.queue_if_declared = std::move(terms.queue_if_declared);
  pod.preemptible = terms.preemptible.value_or(!terms.protected_from || pod.priority < *terms.protected_from);
  pod.undeclared = std::move(ruling.undeclared);
  pod.invalid = std::move(terms.invalid);
}

std::string why_undeclared(const Referral& referral, bool readable) {
  const std::string object =
      absl::StrCat(referral.kind, " \"", absl::CHexEscape(referral.object.name.text()), "\"");
  const std::string instead = absl::StrCat("give every member the label ", kGangLabel,
                                           " and a number in the annotation ", kMinMembersAnnotation, ".");
  if (readable) return absl::StrCat(object, " was not found. Create it, or ", instead);
  return absl::StrCat(object, " cannot be read. Install ", referral.object.resource,
                      " and give muster permission to list and watch them, or ", instead);
}

}  // namespace

void GangTerms::fill_from(const GangTerms& other) {
  if (topology.required.empty()) topology.required = other.topology.required;
  if (topology.preferred.empty()) topology.preferred = other.topology.preferred;
  if (other.queue.source > queue.source) queue = other.queue;
  if (queue_if_declared.empty()) queue_if_declared = other.queue_if_declared;
  ungrouped = ungrouped || other.ungrouped;
  if (!preemptible) preemptible = other.preemptible;
  if (!protected_from) protected_from = other.protected_from;
  if (invalid.empty()) invalid = other.invalid;
}

void Membership::settle_alone(PodInfo& pod) const {
  Ruling ruling{.terms = own, .gang = gang, .run = run};
  add_implied(*this, nullptr, ruling);
  write_ruling(std::move(ruling), pod);
}

struct Declarations::State {
  struct Entry {
    // Outlives the object while pods refer to it, so that running members keep their gang.
    std::unique_ptr<const Declaration> last_seen;
    bool exists = false;
    Name version;
    absl::flat_hash_map<const Membership*, absl::flat_hash_set<std::string>> pods;
  };

  Ruling rule(const Membership& membership) const {
    Ruling ruling{.terms = membership.own, .gang = membership.gang, .run = membership.run};
    const GangSize* size = nullptr;
    for (const Referral& referral : membership.referrals) {
      if (referral.gives_size && size != nullptr) continue;
      const auto entry = entries.find(referral.object);
      const Declaration* object = entry != entries.end() ? entry->second.last_seen.get() : nullptr;
      if (object != nullptr && !referral.uid.empty() && referral.uid != object->uid) object = nullptr;
      if (referral.need != Referral::Need::kNever && (object == nullptr || !entry->second.exists)) {
        const bool can_read = readable.contains(referral.object.resource);
        if (can_read || referral.need == Referral::Need::kAlways) {
          ruling.undeclared = why_undeclared(referral, can_read);
        }
      }
      if (object == nullptr) continue;
      ruling.terms.fill_from(object->terms);
      if (referral.gives_run) ruling.run = object->uid;
      if (referral.gives_name) ruling.gang = object->gang;
      if (!referral.gives_size) continue;
      if (entry->second.exists) ruling.undeclared.clear();
      const auto part = object->parts.find(referral.part);
      size = part != object->parts.end() ? &part->second : &object->terms.size;
      if (part == object->parts.end() && ruling.terms.invalid.empty()) {
        ruling.terms.invalid = object->unknown_part;
      }
    }
    add_implied(membership, size, ruling);
    return ruling;
  }

  // Not done in track(), because the Cluster lets go of a pod for a moment whenever it changes.
  void forget_unused() {
    for (const ObjectKey& key : std::exchange(maybe_unused, {})) {
      const auto entry = entries.find(key);
      if (entry != entries.end() && !entry->second.exists && entry->second.pods.empty()) entries.erase(entry);
    }
  }

  // Null removes the object. Returns whether a queue changed.
  bool store(const ObjectKey& key, const Declaration* object, const Name& version) {
    Entry& entry = entries[key];
    const bool was_queue = entry.exists && entry.last_seen->queue;
    const bool queue_changed = object != nullptr && object->queue
                                   ? !was_queue || entry.last_seen->queue != object->queue
                                   : was_queue;
    entry.exists = object != nullptr;
    entry.version = version;
    if (object != nullptr) {
      entry.last_seen = std::make_unique<Declaration>(*object);
    } else {
      maybe_unused.insert(key);
    }
    return queue_changed;
  }

  absl::node_hash_map<ObjectKey, Entry, ObjectKeyHash> entries;
  absl::flat_hash_set<ObjectKey, ObjectKeyHash> maybe_unused;
  absl::flat_hash_set<Name> readable;
  absl::flat_hash_set<std::shared_ptr<const Membership>, SameMembership, SameMembership> memberships;
  size_t collect_memberships_at = 0;
};

Declarations::Declarations() : state_(std::make_unique<State>()) {}
Declarations::Declarations(Declarations&&) noexcept = default;
Declarations& Declarations::operator=(Declarations&&) noexcept = default;
Declarations::~Declarations() = default;

Declarations::Effect Declarations::apply(const DeclarationChange& change) {
  using enum DeclarationChange::Action;
  State& state = *state_;
  state.forget_unused();

  absl::flat_hash_map<ObjectKey, const Declaration*, ObjectKeyHash> updates;
  for (const Declaration& object : change.objects) {
    updates[object.key] = change.action == kRemove ? nullptr : &object;
  }
  // Pods are resolved again only if their ruling changes: most changes to an owner mean nothing to them.
  std::vector<std::tuple<const Membership*, const absl::flat_hash_set<std::string>*, Ruling>> before;
  const auto note = [&](const State::Entry& entry) {
    for (const auto& [membership, uids] : entry.pods) {
      before.emplace_back(membership, &uids, state.rule(*membership));
    }
  };
  if (change.action == kReplace || !state.readable.contains(change.resource)) {
    for (const auto& [key, entry] : state.entries) {
      if (key.resource != change.resource) continue;
      note(entry);
      if (entry.exists && entry.version == change.version) updates.try_emplace(key, nullptr);
    }
  } else {
    for (const Declaration& object : change.objects) note(state.entries[object.key]);
  }

  Effect effect;
  state.readable.insert(change.resource);
  for (const auto& [key, object] : updates) effect.queues_changed |= state.store(key, object, change.version);
  for (const auto& [membership, uids, ruling] : before) {
    if (state.rule(*membership) != ruling) effect.pods.insert(effect.pods.end(), uids->begin(), uids->end());
  }
  std::ranges::sort(effect.pods);
  return effect;
}

void Declarations::resolve(PodInfo& pod) {
  State& state = *state_;
  if (state.memberships.size() >= state.collect_memberships_at) {
    absl::erase_if(state.memberships, [](const auto& kept) { return kept.use_count() == 1; });
    state.collect_memberships_at = 2 * state.memberships.size() + 64;
  }
  pod.membership = *state.memberships.insert(pod.membership).first;
  write_ruling(state.rule(*pod.membership), pod);
}

void Declarations::track(const PodInfo& pod, int sign) {
  for (const Referral& referral : pod.membership->referrals) {
    State::Entry& entry = state_->entries[referral.object];
    absl::flat_hash_set<std::string>& uids = entry.pods[pod.membership.get()];
    if (sign > 0) {
      uids.insert(pod.ref.uid);
      continue;
    }
    uids.erase(pod.ref.uid);
    if (uids.empty()) entry.pods.erase(pod.membership.get());
    if (!entry.pods.empty() || entry.exists) continue;
    if (entry.last_seen) {
      state_->maybe_unused.insert(referral.object);
    } else {
      state_->entries.erase(referral.object);
    }
  }
}

std::vector<QueueSpec> Declarations::queues() const {
  std::vector<const Declaration*> objects;
  for (const auto& [key, entry] : state_->entries) {
    if (entry.exists && entry.last_seen->queue) objects.push_back(entry.last_seen.get());
  }
  std::ranges::sort(objects, {}, [](const Declaration* object) {
    return std::tie(object->key.name, object->key.resource);
  });
  std::vector<QueueSpec> queues;
  for (const Declaration* object : objects) {
    if (object->queue && (queues.empty() || queues.back().name != object->key.name)) {
      queues.push_back(*object->queue);
    }
  }
  return queues;
}

}  // namespace muster
