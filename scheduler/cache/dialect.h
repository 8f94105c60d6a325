// What the files that translate one dialect or one kind of owner share. dialects.cc lists those files.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "framework/declarations.h"
#include "scheduler/cache/keys.h"
#include "scheduler/cache/wire_pod.h"

namespace muster::wire {

template <class Spec, class Status = Present>
struct Object {
  kube::ObjectMeta metadata;
  Spec spec;
  Status status;

  void fields(auto& f) {
    f("metadata", 1, metadata);
    f("spec", 2, spec);
    f("status", 3, status);
  }
};

// An owner's pod template. Pods that another scheduler binds never become members, so no size counts them.
struct PodTemplate {
  struct Spec {
    std::string scheduler_name;

    void fields(auto& f) { f("schedulerName", 0, scheduler_name); }
  };

  Spec spec;

  // Whether this template's pods go to the same scheduler as those of `own`.
  bool joins(const PodTemplate& own) const {
    const std::string& name = spec.scheduler_name;
    return name == own.spec.scheduler_name ||
           (name.empty() && own.spec.scheduler_name == "default-scheduler");
  }
  void fields(auto& f) { f("spec", 0, spec); }
};

}  // namespace muster::wire

namespace muster::cache {

struct ObjectKind {
  Name kind;
  Name resource;              // `plural.group`.
  bool found_by_uid = false;  // Each object is declared under uid_alias() too.

  std::string_view plural() const { return resource.text().substr(0, resource.text().find('.')); }
  std::string_view group() const { return resource.text().substr(plural().size() + 1); }
};

// A gang that a pod may be in, as one dialect or owner sees it.
struct Candidate {
  Name gang;
  Name run;
  Name role;
  int32_t min_members = 0;          // If the pod alone tells.
  Name subgang;                     // If that is the size of one part.
  std::vector<Referral> referrals;  // The first knows the size.
  size_t guesses = 0;               // If the pod cannot name its owner: how many referrals may be to it.
  bool awaits_owner = true;         // If the pod does not tell the size, and the owner's kind can be read.
  bool opt_in = false;              // There is no gang unless the pod or its owner asks for one.
};

// No object's name has a slash.
inline Name uid_alias(const Name& uid) { return Name(absl::StrCat("uid/", uid)); }

struct PodView {
  const wire::Pod& pod;
  const Keys& keys;
  const PodInfo& info;  // Its identity and controller.

  // Null if there is none. A pod written by hand may not mark its owner as the controller.
  const kube::OwnerReference* owner(const ObjectKind& kind) const {
    const kube::OwnerReference* found = nullptr;
    for (const kube::OwnerReference& other : pod.metadata.owner_references) {
      const std::string_view version = other.api_version;
      if (other.kind != kind.kind.text() || version.substr(0, version.find('/')) != kind.group()) continue;
      if (found == nullptr || other.controller) found = &other;
    }
    return found;
  }

  // An object in the pod's namespace.
  Referral refer_to(const ObjectKind& kind, const Name& name, Name part = {}) const {
    const kube::OwnerReference* reference = owner(kind);
    return {.object = {kind.resource, info.ref.ns, name},
            .kind = kind.kind,
            .uid = reference != nullptr && reference->name == name.text() ? Name(reference->uid) : Name(),
            .part = std::move(part)};
  }

  // The first container's value for one of the variables that wire::TrainingVariable keeps.
  std::string_view variable(std::string_view name) const {
    for (const auto& container : pod.training.containers) {
      const auto found = std::ranges::find(container.env, name, &wire::TrainingVariable::name);
      if (found != container.env.end()) return found->value;
    }
    return {};
  }
};

// Such as `pytorchjob/llama`.
inline Name gang_name(std::string_view prefix, const Name& name) {
  return Name(absl::StrCat(prefix, "/", name));
}

inline int32_t member_count(int64_t count) {
  return static_cast<int32_t>(std::clamp<int64_t>(count, 0, INT32_MAX));
}

inline QueueChoice dialect_queue(std::string_view name, std::string_view default_name) {
  if (name.empty() || name == default_name) return {QueueChoice::Source::kDialectDefault, Name(default_name)};
  return {QueueChoice::Source::kDialect, Name(name)};
}

// A Declaration with the object's name and UID, and what its labels and annotations say in any dialect.
Declaration declaration_of(const ObjectKind& kind, const kube::ObjectMeta& metadata);

}  // namespace muster::cache
