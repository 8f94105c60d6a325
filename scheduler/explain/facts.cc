#include "scheduler/explain/facts.h"

#include <algorithm>
#include <tuple>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "config/messages.h"

namespace muster::explain {
namespace {

// `asked` may be a plural, and may carry its API group.
bool is_kind(std::string_view asked, std::string_view kind) {
  asked = asked.substr(0, asked.find('.'));
  if (asked.size() == kind.size() + 1 && asked.ends_with('s')) asked.remove_suffix(1);
  return asked.empty() || absl::EqualsIgnoreCase(asked, kind);
}

// A Deployment's ReplicaSets and a CronJob's Jobs have its name, a dash and one more word.
bool is_made_by(const Owner& owner, const Subject& subject, std::string_view maker, std::string_view made) {
  const std::string_view name = owner.name.text();
  return is_kind(subject.kind, maker) && owner.kind.text() == made && name.contains('-') &&
         name.substr(0, name.rfind('-')) == subject.name;
}

bool is_owned(const Pod& pod, const Subject& subject) {
  auto is = [&](const Name& kind, const Name& name) {
    return name.text() == subject.name && is_kind(subject.kind, kind.text());
  };
  auto refers = [&](const Referral& referral) { return is(referral.kind, referral.object.name); };
  return is(pod.controller.kind, pod.controller.name) ||
         (pod.membership && std::ranges::any_of(pod.membership->referrals, refers)) ||
         absl::EqualsIgnoreCase(pod.gang_name.text(), absl::StrCat(subject.kind, "/", subject.name)) ||
         is_made_by(pod.controller, subject, "Deployment", "ReplicaSet") ||
         is_made_by(pod.controller, subject, "CronJob", "Job");
}

// A bare name is a pod's, or else a gang's, or else an owner's.
std::vector<const Pod*> pods_meant(const Cluster& cluster, const Subject& subject) {
  std::array<std::vector<const Pod*>, 3> by_sense;
  for (const auto& [uid, pod] : cluster.pods()) {
    if (pod->ref.ns != subject.ns || pod->placeholder) continue;
    if (pod->ref.name == subject.name && is_kind(subject.kind, "Pod")) by_sense[0].push_back(pod.get());
    if (pod->gang_name.text() == subject.name && is_kind(subject.kind, "Gang"))
      by_sense[1].push_back(pod.get());
    if (is_owned(*pod, subject)) by_sense[2].push_back(pod.get());
  }
  const auto* const found = std::ranges::find_if_not(by_sense, &std::vector<const Pod*>::empty);
  return found != by_sense.end() ? *found : std::vector<const Pod*>();
}

auto age_of(const PodInfo& pod) { return std::tie(pod.created, pod.ref.name, pod.ref.uid); }

// One that waits is the most likely to be asked about, and then one that runs.
const Pod& most_in_question(std::span<const Pod* const> pods) {
  return *std::ranges::min(pods, {}, [](const Pod* pod) {
    const bool over = pod->phase != Pod::Phase::kLive || pod->leaving();
    return std::tuple(over, !pod->bound_node.empty() || pod->planned(), pod->gated, age_of(*pod));
  });
}

PodInfo as_it_stands(const Pod& pod, absl::Time now) {
  PodInfo info = pod;
  info.membership.reset();  // Its terms are filled in already.
  if (pod.planned()) {
    info.bound_node = pod.node->name;
    info.bound_at = now;
    info.gpus = pod.held_gpus();
    info.cards = pod.held_cards();
    info.admitted_as = pod.reservation.admitted_as();
  } else if (pod.reported && pod.waiting()) {
    info.revision.condition = *pod.reported;
    info.revision.nominated_node = pod.reported->nominated_node;
  }
  if (pod.condemned && !pod.terminating) {
    info.terminating = true;
    info.grace_ends = now + pod.grace_period;
  }
  return info;
}

}  // namespace

absl::StatusOr<Facts> gather(const Engine& engine, const Subject& subject, absl::Time now) {
  const Cluster& cluster = engine.cluster();
  const std::vector<const Pod*> meant = pods_meant(cluster, subject);
  if (meant.empty()) {
    const std::string what =
        subject.kind.empty() ? subject.name : absl::StrCat(subject.kind, "/", subject.name);
    return absl::NotFoundError(absl::StrCat(
        "no pod in namespace ", in_quotes(subject.ns.text()), " is or belongs to ", in_quotes(what),
        ". An owner that is suspended, or refused by a ResourceQuota, has made none"));
  }
  const Pod& asked = most_in_question(meant);
  absl::flat_hash_set<const Gang*> gangs = {asked.gang};
  for (const Pod* pod : meant) {
    if (pod->phase == Pod::Phase::kLive) gangs.insert(pod->gang);
  }

  Facts facts{.now = now,
              .policy = cluster.policy(),
              .objects = cluster.contents(),
              .recent_use = engine.recent_use(),
              .demand = cluster.demand(),
              .other_gangs = static_cast<int>(gangs.size()) - 1};
  facts.policy.queues.append_range(cluster.declarations().queues());
  if (cluster.budgets().readable()) facts.budgets = cluster.budgets().contents();
  for (QueueRow& row : asked.queue != nullptr ? queue_rows(cluster) : std::vector<QueueRow>()) {
    if (common_depth(*asked.queue, *cluster.find_queue(row.name)) == row.depth)
      facts.queues.push_back(std::move(row));
  }
  facts.planned = asked.planned();
  facts.settled.reserve(cluster.pods().size());
  for (const auto& [uid, pod] : cluster.pods()) {
    if (pod->departing() && pod.get() != &asked) continue;
    // Another scheduler's pods are in no Gang, but would be if they named muster.
    const bool member = asked.gang != nullptr || asked.gang_name.empty()
                            ? pod.get() == &asked || (pod->gang != nullptr && pod->gang == asked.gang)
                            : std::tie(pod->ref.ns, pod->gang_name, pod->gang_run) ==
                                  std::tie(asked.ref.ns, asked.gang_name, asked.gang_run);
    (member           ? facts.members
     : pod->waiting() ? facts.rivals
                      : facts.settled)
        .push_back(as_it_stands(*pod, now));
    if (pod->spared_until > now) facts.spared_until.emplace_back(uid, pod->spared_until);
    if (member && pod->waiting() && pod->refusals > 0) facts.refused = true;
    if (const auto advice = pod->waiting() ? engine.last_advice_to(*pod) : nullptr) {
      facts.advice.emplace_back(uid, advice);
      facts.refused = facts.refused || (member && !advice->error.empty());
    }
    if (pod->gang != nullptr && pod->gang->short_since)
      facts.short_since.emplace_back(uid, *pod->gang->short_since);
  }
  std::ranges::sort(facts.members, {}, [](const PodInfo& pod) { return age_of(pod); });
  facts.asked = std::ranges::find(facts.members, asked.ref, &PodInfo::ref) - facts.members.begin();
  return facts;
}

}  // namespace muster::explain
