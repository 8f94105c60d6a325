#include "scheduler/cycle/roster.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

namespace muster {
namespace {

Wait invalid(std::string message) { return {Wait::Reason::kInvalidRequest, std::move(message)}; }

bool shard_exists(const Policy& policy, const Name& shard) {
  return shard == kDefaultShard || std::ranges::contains(policy.shards, shard, &ShardSpec::name);
}

// `elsewhere` is a waiting member that another process serves, if there is one.
std::optional<Wait> why_blocked(const Roster& roster, const Member& elsewhere) {
  if (roster.ready.empty()) return std::nullopt;
  if (roster.minimum == 0) {
    return invalid(
        roster.about_gang(absl::StrCat("its size is unknown. Add the annotation ", kMinMembersAnnotation,
                                       " with the number of pods that must start together.")));
  }
  const auto other = std::ranges::adjacent_find(roster.ready, std::not_equal_to{},
                                                [](const Member& member) { return member.pod->queue; });
  if (other != roster.ready.end()) {
    return invalid(
        roster.about_gang(absl::StrCat("its members are in different queues, \"", other[0].pod->queue->name,
                                       "\" and \"", other[1].pod->queue->name, "\".")));
  }
  if (std::ssize(roster.ready) >= roster.missing) return std::nullopt;

  const int present = roster.minimum - roster.missing + static_cast<int>(roster.ready.size());
  Wait wait{Wait::Reason::kWaitingForMembers,
            roster.about_gang(absl::StrCat(present, " of ", roster.minimum, " members are ready to start."))};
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

std::optional<Wait> admit(const Workbench& bench, std::span<Pod* const> pods, Topics& read) {
  for (const Admit* plugin : bench.profiles.base.admits) {
    if (std::optional<Wait> wait = plugin->admit(bench.cluster, pods, read)) return wait;
  }
  return std::nullopt;
}

Roster call_roll(const Workbench& bench, const Gang& gang, QueueRules queue_rules) {
  const Census census = take_census(gang);
  Roster roster{.gang = &gang,
                .minimum = census.minimum,
                .missing = census.missing(),
                .half_bound = bench.cluster.half_bound(census)};
  if (gang.lapsed) {
    const int absent = std::max(0, roster.missing - static_cast<int>(census.waiting.size()) - census.gated);
    roster.minimum -= absent;
    roster.missing -= absent;
  }
  Member elsewhere;
  for (Pod* pod : census.waiting) {
    Member member{pod, bench.chooser.shard_for(*pod, roster.read)};
    std::optional<Wait> wait;
    if (!shard_exists(bench.cluster.policy(), member.shard)) {
      wait = invalid(absl::StrCat("shard \"", member.shard, "\" is not declared."));
    } else if (!bench.served_shards.empty() && !std::ranges::contains(bench.served_shards, member.shard)) {
      elsewhere = std::move(member);
      continue;
    } else if (!pod->invalid.empty()) {
      wait = invalid(pod->invalid);
    } else if (!pod->undeclared.empty()) {
      wait = Wait{Wait::Reason::kWaitingForMembers, pod->undeclared};
    } else {
      wait = admit(bench, {&pod, 1}, roster.read);
      const bool by_queue = wait && wait->reason == Wait::Reason::kWaitingForQueue && pod->queue->declared;
      if (by_queue && queue_rules == QueueRules::kDeferred) wait.reset();
    }
    if (wait) {
      roster.held.push_back({pod, *std::move(wait)});
    } else {
      roster.ready.push_back(std::move(member));
    }
  }
  roster.blocked = why_blocked(roster, elsewhere);
  return roster;
}

}  // namespace muster
