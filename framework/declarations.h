// What objects other than a pod say of its gang and queue: owners, PodGroups and other schedulers' queues.
// The cache translates each dialect into these words, and nothing here knows one from another.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "framework/pod.h"
#include "framework/policy.h"

namespace muster {

struct ObjectKey {
  Name resource;  // As RBAC names it, such as `jobs.batch`.
  Name ns;
  Name name;

  bool operator==(const ObjectKey&) const = default;
};

// How many pods start together. Members may differ, since a gang takes the largest minimum: a pod that
// must be bound before the others can exist asks for less than they do.
struct GangSize {
  int32_t min_members = 0;  // 0 if it is not said.
  std::vector<RoleMinimum> role_minimums;
  Name subgang;            // The owner starts its parts in turn, and each is a gang.
  bool alone = false;      // The pod is in no gang.
  bool live_only = false;  // The minimum already leaves out the members that have succeeded.

  bool operator==(const GangSize&) const = default;
};

struct QueueChoice {
  // A later one beats an earlier one, whoever says it.
  enum class Source { kNone, kDialectDefault, kDialect, kMuster };

  Source source = Source::kNone;
  Name name;

  bool operator==(const QueueChoice&) const = default;
};

// What one pod or object says. Whatever is empty is left to others.
struct GangTerms {
  GangSize size;
  Topology topology;
  QueueChoice queue;
  Name queue_if_declared;
  std::optional<bool> preemptible;
  std::optional<int32_t> protected_from;  // The priority that protects a pod, if nobody says `preemptible`.
  bool ungrouped = false;                 // No gang is derived for a pod that does not ask for one.
  std::string invalid;

  // Takes what these terms leave open, apart from the size.
  void fill_from(const GangTerms& other);

  bool operator==(const GangTerms&) const = default;
};

// An object that a pod consults.
struct Referral {
  // When the pod waits for an object that has not been seen.
  enum class Need { kNever, kIfReadable, kAlways };

  ObjectKey object;
  Name kind;  // For messages, such as `PodGroup`.
  Name uid;   // If the pod knows it.
  Name part;
  Need need = Need::kNever;
  bool gives_size = false;  // Of several that do, only the first that is found counts.
  bool gives_name = false;  // The object names the gang.
  bool gives_run = false;   // The object's UID is the gang's run.

  bool operator==(const Referral&) const = default;
};

// The sources of a pod's terms, strongest first.
struct Membership {
  Name gang;
  Name run;
  bool labelled = false;   // muster's own label names the gang, so no object can split it.
  bool own_roles = false;  // The pod's own keys replace the roles that objects declare.
  bool asked = false;      // The pod's keys ask for a gang, whatever its owner says.
  GangTerms own;           // In muster's keys.
  std::vector<Referral> referrals;
  GangTerms implied;  // By the pod's keys in other dialects.

  // Fills in the pod as if no object said anything, and none were needed.
  void settle_alone(PodInfo& pod) const;

  bool operator==(const Membership&) const = default;
};

struct Declaration {
  ObjectKey key;
  Name uid;
  Name gang;  // For the pods that cannot tell its name.
  GangTerms terms;
  std::map<Name, GangSize> parts;  // Each replaces `terms.size` for the pods that name it.
  std::string unknown_part;        // If set, why a pod that names none of `parts` is invalid.
  std::optional<QueueSpec> queue;  // If the object is one.

  bool operator==(const Declaration&) const = default;
};

struct DeclarationChange {
  enum class Action { kSet, kRemove, kReplace };

  Action action = Action::kSet;
  Name resource;  // It is unreadable until its first change.
  Name version;   // A replacement removes only what was read in the same API version.
  std::vector<Declaration> objects;

  bool is_of_queues() const { return resource.text().starts_with("queues."); }
};

class Declarations {
 public:
  struct Effect {
    std::vector<std::string> pods;  // The UIDs of those to resolve again, in order.
    bool queues_changed = false;
  };

  Declarations();
  Declarations(Declarations&&) noexcept;
  Declarations& operator=(Declarations&&) noexcept;
  ~Declarations();

  Effect apply(const DeclarationChange& change);
  // Fills in what a pod with a Membership leaves to other objects. A second call changes nothing. Equal
  // Memberships become one, so that pods can be compared.
  void resolve(PodInfo& pod);
  // `sign` is 1 when the Cluster takes in a resolved pod that has a Membership, and -1 before it lets go.
  void track(const PodInfo& pod, int sign);
  // One for each name, sorted.
  std::vector<QueueSpec> queues() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace muster
