#include "scheduler/cycle/roster.h"

#include <algorithm>
#include <ranges>

#include <absl/strings/str_cat.h>

namespace muster {
namespace {

Wait invalid(std::string message) { return {Wait::Reason::kInvalidRequest, std::move(message)}; }

// Empty if the shard takes pods.
std::string fault_of_shard(const Policy& policy, const Name& name) {
  const auto shard = std::ranges::find(policy.shards, name, &ShardSpec::name);
  if (shard == policy.shards.end())
    return name == kDefaultShard ? "" : absl::StrCat("shard \"", name, "\" is not declared.");
  return shard->fault.empty() ? "" : absl::StrCat("shard \"", name, "\" is invalid: ", shard->fault, ".");
}

// Null if there are enough of each.
std::optional<std::string> lack_of_members(const Roster& roster, const Census& census) {
  for (const auto& [role, missing] : roster.missing_of_roles) {
    const auto ready = std::ranges::count(roster.ready, role, [](const Member& m) { return m.pod->role; });
    const int minimum = census.roles.at(role).minimum;
    if (ready < missing)
      return absl::StrCat(minimum - missing + ready, " of ", minimum, " members of role \"", role,
                          "\" are ready to start.");
  }
  if (std::ssize(roster.ready) >= roster.missing) return std::nullopt;
  return absl::StrCat(roster.minimum - roster.missing + std::ssize(roster.ready), " of ", roster.minimum,
                      " members are ready to start.");
}

// Any member speaks for the gang. Returns a second required key, if members disagree.
Name read_topology(const Gang& gang, Topology& topology) {
  Name other;
  auto take_first = [](Name& kept, const Name& key) {
    if (kept.empty() || (!key.empty() && key < kept)) kept = key;
  };
  for (const Pod* pod : gang.members) {
    if (pod->phase != Pod::Phase::kLive || pod->leaving()) continue;
    take_first(topology.required, pod->topology.required);
    take_first(topology.preferred, pod->topology.preferred);
    other = std::max(other, pod->topology.required);
  }
  if (topology.preferred == topology.required) topology.preferred = Name();
  return other != topology.required ? other : Name();
}

void count_missing(Roster& roster, const Census& census) {
  roster.minimum = census.minimum;
  roster.missing = census.missing();
  // A lapsed gang no longer waits for members that do not exist.
  auto at_hand = [&](const Headcount& count) {
    return roster.gang->lapsed ? std::min(count.lacking(), count.unplaced) : count.lacking();
  };
  int of_roles = 0;
  for (const auto& [role, count] : census.roles) {
    if (at_hand(count) > 0) roster.missing_of_roles.push_back({role, at_hand(count)});
    of_roles += at_hand(count);
  }
  const int absent = roster.missing - std::max(at_hand(census), of_roles);
  roster.minimum -= absent;
  roster.missing -= absent;
}

// `elsewhere` is a waiting member that another process serves, if there is one.
std::optional<Wait> why_blocked(const Roster& roster, const Census& census, const Member& elsewhere) {
  if (roster.ready.empty()) return std::nullopt;
  if (roster.minimum == 0) {
    return invalid(
        roster.about_gang(absl::StrCat("its size is unknown. Add the annotation ", kMinMembersAnnotation,
                                       " with the number of pods that must start together.")));
  }
  if (roster.minimum > kMaxGangSize) {
    return invalid(roster.about_gang(absl::StrCat("its minimum of ", roster.minimum, " is past the limit of ",
                                                  kMaxGangSize, " pods that start together.")));
  }
  const auto other = std::ranges::adjacent_find(roster.ready, std::not_equal_to{},
                                                [](const Member& member) { return member.pod->queue; });
  if (other != roster.ready.end()) {
    return invalid(
        roster.about_gang(absl::StrCat("its members are in different queues, \"", other[0].pod->queue->name,
                                       "\" and \"", other[1].pod->queue->name, "\".")));
  }
  const std::optional<std::string> lack = lack_of_members(roster, census);
  if (!lack) return std::nullopt;

  Wait wait{Wait::Reason::kWaitingForMembers, roster.about_gang(*lack)};
  if (!roster.held.empty()) {
    const auto& [pod, cause] = roster.held.front();
    if (cause.reason == Wait::Reason::kWaitingForQueue) wait.reason = cause.reason;
    absl::StrAppend(&wait.message, " Pod ", pod->ref.name, " waits: ", cause.message);
  } else if (elsewhere.pod != nullptr) {
    absl::StrAppend(&wait.message, " Pod ", elsewhere.pod->ref.name, " is in shard \"", elsewhere.shard,
                    "\", which this process does not serve.");
  }
  return wait;
}

}  // namespace

std::string Roster::about_gang(std::string_view message) const {
  return gang->name.empty() ? std::string(message) : absl::StrCat("gang ", gang->name, ": ", message);
}

std::string Roster::title() const {
  const PodRef& first = ready.front().pod->ref;
  return gang->name.empty() ? absl::StrCat("pod ", first.ns, "/", first.name)
                            : absl::StrCat("gang ", first.ns, "/", gang->name);
}

std::string at_minute(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ",
                          absl::UnixEpoch() + absl::Ceil(time - absl::UnixEpoch(), absl::Minutes(1)),
                          absl::UTCTimeZone());
}

Reservation reserve(const Workbench& bench, const Member& member, const Node& node) {
  Reservation reservation;
  for (const Reserve* plugin : bench.profiles.of(member.pod->scheduler, member.shard).reserves)
    plugin->reserve(bench.cluster, *member.pod, node, reservation);
  return reservation;
}

std::optional<Wait> admit(const Workbench& bench, std::span<Pod* const> pods, Topics& read) {
  for (const Admit* plugin : bench.profiles.base.admits) {
    if (std::optional<Wait> wait = plugin->admit(bench.cluster, pods, read)) return wait;
  }
  return std::nullopt;
}

std::vector<Pod*> pods_of(std::span<const Member> members) {
  return members | std::views::transform(&Member::pod) | std::ranges::to<std::vector>();
}

std::vector<Pod*> required_first(const Roster& roster, const std::vector<Pod*>& pods) {
  std::vector<RoleMinimum> owed = roster.missing_of_roles;
  int of_any_role = roster.missing;
  for (const RoleMinimum& role : owed) of_any_role -= role.members;
  std::vector<Pod*> required;
  for (Pod* pod : pods) {
    const auto role = std::ranges::find(owed, pod->role, &RoleMinimum::role);
    if ((role != owed.end() && role->members-- > 0) || of_any_role-- > 0) required.push_back(pod);
  }
  return required;
}

const Node* promised_node(const Workbench& bench, const Roster& roster, const Pod& pod) {
  if (!roster.pins.empty()) {
    const auto pin = roster.pins.find(&pod);
    return pin != roster.pins.end() ? pin->second : nullptr;
  }
  const Name& nominated = last_nomination(pod);
  return nominated.empty() ? nullptr : bench.cluster.nodes().find(nominated);
}

Roster call_roll(const Workbench& bench, const Gang& gang) {
  const Census census = take_census(gang);
  Roster roster{.gang = &gang, .half_bound = bench.cluster.half_bound(census)};
  count_missing(roster, census);
  Member elsewhere;
  for (Pod* pod : census.waiting) {
    Member member{pod, bench.chooser.shard_for(*pod, roster.read)};
    std::optional<Wait> wait;
    if (std::string fault = fault_of_shard(bench.cluster.policy(), member.shard); !fault.empty()) {
      wait = invalid(std::move(fault));
    } else if (!bench.served_shards.empty() && !std::ranges::contains(bench.served_shards, member.shard)) {
      elsewhere = std::move(member);
      continue;
    } else if (!pod->invalid.empty()) {
      wait = invalid(pod->invalid);
    } else if (!pod->undeclared.empty()) {
      wait = Wait{Wait::Reason::kWaitingForMembers, pod->undeclared};
    } else {
      wait = admit(bench, {&pod, 1}, roster.read);
    }
    if (wait) {
      roster.held.push_back({pod, *std::move(wait)});
    } else {
      roster.ready.push_back(std::move(member));
    }
  }
  roster.blocked = why_blocked(roster, census, elsewhere);
  if (const Name other = read_topology(gang, roster.topology); !other.empty() && !roster.ready.empty()) {
    roster.blocked =
        invalid(roster.about_gang(absl::StrCat("its members require different topologies, \"",
                                               roster.topology.required, "\" and \"", other, "\".")));
  }
  return roster;
}

}  // namespace muster
