#include "config/queues.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include "config/kubernetes_fields.h"
#include "config/messages.h"
#include "config/schema.h"

namespace muster {
namespace {

constexpr size_t kMostQueuesShown = 12;
constexpr size_t kNoParent = std::numeric_limits<size_t>::max();

std::optional<double> read_queue_weight(const Field& field) {
  const std::optional<double> weight = field.number();
  if (weight && *weight < 0) field.fail_expecting("0 or more");
  return weight;
}

std::optional<int32_t> read_queue_priority(const Field& field) {
  return field.integer(std::numeric_limits<int32_t>::min(), std::numeric_limits<int32_t>::max());
}

// 0 could mean "none" as well as "no time at all".
std::optional<absl::Duration> read_positive_duration(const Field& field) {
  const std::optional<absl::Duration> duration = field.duration();
  if (duration == absl::ZeroDuration()) field.fail("must be more than 0; for none, leave the field out");
  return duration;
}

std::optional<std::vector<Name>> read_namespaces(const Field& field) {
  if (!field.is_set()) return std::nullopt;
  std::vector<Name> namespaces;
  for (const Field& item : field.items()) namespaces.push_back(read_namespace_name(item));
  if (namespaces.empty()) {
    field.fail(
        "an empty list could mean anyone or nobody; leave the field out to admit anyone, or set "
        "`paused: true` to admit nobody");
  }
  return namespaces;
}

void note_quota_above_limit(const Field& terms, const Resources& quota, const Resources& limit) {
  for (const auto& [resource, amount] : quota) {
    if (!limit.lists(resource) || amount <= limit[resource]) continue;
    terms["quota"][resource.text()].note(
        absl::StrCat("the quota of ", format_amount(resource, amount), " is above the limit of ",
                     format_amount(resource, limit[resource]), ", which holds"));
  }
}

PoolTerms read_pool_terms(const Field& entry, Pool::Kind kind) {
  allow_only(entry, queue_schema()["shards"].each());
  PoolTerms terms{.pool = {.kind = kind, .name = key_as_label_value(entry)},
                  .quota = read_resources(entry["quota"]),
                  .limit = read_resources(entry["limit"]),
                  .weight = read_queue_weight(entry["weight"]),
                  .priority = read_queue_priority(entry["priority"])};
  note_quota_above_limit(entry, terms.quota, terms.limit);
  return terms;
}

// Where `names` are too many to list, only a near one is worth giving.
std::string hint_among(const Name& name, std::span<const std::string_view> names) {
  const std::string hint = suggestion(name.text(), names);
  if (names.empty() || (names.size() > kMostQueuesShown && !hint.ends_with('?'))) return "";
  return absl::StrCat("; ", hint);
}

void check_pool_shards(std::span<const QueueDocument> documents, std::span<const ShardConfig> shards) {
  absl::flat_hash_set<Name> declared = {kDefaultShard};
  std::vector<std::string_view> names = {kDefaultShard.text()};
  for (const ShardConfig& shard : shards) {
    if (declared.insert(shard.spec.name).second) names.push_back(shard.spec.name.text());
  }
  for (const auto& [queue, spec] : documents) {
    for (const PoolTerms& terms : queue.pools) {
      const auto& [kind, name] = terms.pool;
      if (kind != Pool::Kind::kShard || declared.contains(name)) continue;
      return spec["shards"][name.text()].fail(
          absl::StrCat("no SchedulingShard is named ", in_quotes(name.text()), hint_among(name, names)));
    }
  }
}

// The queues of a file, by their positions in it.
class QueueForest {
 public:
  explicit QueueForest(std::span<const QueueDocument> documents) : documents_(documents) {}

  void check() {
    if (!find_parents() || !order_from_roots()) return;
    check_runtimes();
    note_oversold_quotas();
  }

 private:
  const QueueSpec& queue(size_t index) const { return documents_[index].queue; }

  bool find_parents() {
    absl::flat_hash_map<Name, size_t> positions;
    for (size_t i = 0; i < documents_.size(); ++i) positions.emplace(queue(i).name, i);
    for (const QueueDocument& child : documents_) {
      const auto found = positions.find(child.queue.parent);
      if (!child.queue.parent.empty() && found == positions.end()) {
        refuse_missing_parent(child);
        return false;
      }
      parents_.push_back(child.queue.parent.empty() ? kNoParent : found->second);
    }
    return true;
  }

  void refuse_missing_parent(const QueueDocument& child) const {
    std::vector<std::string_view> others;
    for (const QueueDocument& other : documents_) {
      if (&other != &child) others.push_back(other.queue.name.text());
    }
    child.spec["parent"].fail(absl::StrCat("the parent of ", in_quotes(child.queue.name.text()), ", ",
                                           in_quotes(child.queue.parent.text()), ", is not a declared Queue",
                                           hint_among(child.queue.parent, others)));
  }

  // Each walk goes up until it meets a queue that some walk has seen, so every queue is visited once.
  bool order_from_roots() {
    std::vector<bool> seen(documents_.size());
    std::vector<size_t> walk;
    for (size_t start = 0; start < documents_.size(); ++start) {
      walk.clear();
      size_t at = start;
      for (; at != kNoParent && !seen[at]; at = parents_[at]) {
        seen[at] = true;
        walk.push_back(at);
      }
      if (const auto again = std::ranges::find(walk, at); again != walk.end()) {
        refuse_cycle({again, walk.end()});
        return false;
      }
      from_roots_.insert(from_roots_.end(), walk.rbegin(), walk.rend());
    }
    return true;
  }

  void refuse_cycle(std::span<const size_t> cycle) const {
    const auto& [first, spec] = documents_[cycle.front()];
    if (cycle.size() == 1) {
      return spec["parent"].fail(absl::StrCat("queue ", in_quotes(first.name.text()),
                                              " cannot be its own parent, which is a cycle"));
    }
    std::string path;
    for (const size_t index : cycle | std::views::take(kMostQueuesShown)) {
      absl::StrAppend(&path, queue(index).name.text(), " -> ");
    }
    if (cycle.size() > kMostQueuesShown) absl::StrAppend(&path, cycle.size() - kMostQueuesShown, " more -> ");
    spec["parent"].fail(absl::StrCat("the parents form a cycle: ", path, first.name.text()));
  }

  void check_runtimes() const {
    const auto cap_of = [&](size_t index) {
      return queue(index).max_runtime_cap.value_or(absl::InfiniteDuration());
    };
    std::vector<size_t> strictest(documents_.size());  // The queue or ancestor with the lowest cap.
    for (const size_t index : from_roots_) {
      const size_t above = parents_[index] == kNoParent ? index : strictest[parents_[index]];
      const size_t capper = strictest[index] = cap_of(above) < cap_of(index) ? above : index;
      if (queue(index).default_max_runtime.value_or(absl::ZeroDuration()) <= cap_of(capper)) continue;
      documents_[index].spec["defaultMaxRuntime"].fail(absl::StrCat(
          "must not be above the maxRuntimeLimit of queue ", in_quotes(queue(capper).name.text()),
          ", which is ", documents_[capper].spec["maxRuntimeLimit"].text().value_or("")));
    }
  }

  void note_oversold_quotas() const {
    std::vector<absl::flat_hash_map<Name, Int128>> promised(documents_.size());
    for (size_t i = 0; i < documents_.size(); ++i) {
      if (parents_[i] == kNoParent) continue;
      for (const auto& [resource, amount] : queue(i).quota) promised[parents_[i]][resource] += amount;
    }
    for (size_t i = 0; i < documents_.size(); ++i) {
      for (const auto& [resource, amount] : queue(i).quota) {
        const Int128 sum = promised[i][resource];
        if (sum <= amount) continue;
        documents_[i].spec["quota"][resource.text()].note(
            absl::StrCat("the quotas of this queue's children add up to ", format_amount(resource, sum),
                         ", which is above its own ", format_amount(resource, amount)));
      }
    }
  }

  std::span<const QueueDocument> documents_;
  std::vector<size_t> parents_;
  std::vector<size_t> from_roots_;  // Every queue, after its parent.
};

}  // namespace

QueueDocument read_queue(const Field& name, const Field& spec) {
  allow_only(spec, queue_schema());
  QueueSpec queue{.name = read_label_safe_name(name),
                  .quota = read_resources(spec["quota"]),
                  .limit = read_resources(spec["limit"])};
  note_quota_above_limit(spec, queue.quota, queue.limit);
  queue.weight = read_queue_weight(spec["weight"]).value_or(queue.weight);
  queue.parent = Name(spec["parent"].text().value_or(""));
  queue.priority = read_queue_priority(spec["priority"]).value_or(queue.priority);
  for (const Field& entry : spec["shards"].entries()) {
    queue.pools.push_back(read_pool_terms(entry, Pool::Kind::kShard));
  }
  for (const Field& entry : spec["gpuModels"].entries()) {
    queue.pools.push_back(read_pool_terms(entry, Pool::Kind::kGpuModel));
  }
  queue.namespaces = read_namespaces(spec["namespaces"]);
  queue.paused = spec["paused"].boolean().value_or(queue.paused);
  queue.reclaimable = spec["reclaimable"].boolean().value_or(queue.reclaimable);
  queue.min_runtime = spec["minRuntime"].duration();
  queue.default_max_runtime = read_positive_duration(spec["defaultMaxRuntime"]);
  queue.max_runtime_cap = read_positive_duration(spec["maxRuntimeLimit"]);
  if (spec["userLabel"].is_set()) queue.user_label = read_qualified_name(spec["userLabel"], "label key");
  return {.queue = std::move(queue), .spec = spec};
}

void check_queues(std::span<const QueueDocument> documents, std::span<const ShardConfig> shards) {
  QueueForest(documents).check();
  check_pool_shards(documents, shards);
}

SharingPolicy read_sharing(const Field& spec) {
  SharingPolicy sharing;
  sharing.reserve_after = spec["reserveAfter"].duration_or_never();
  sharing.max_reservations =
      spec["maxReservations"].integer(1, kMostReservations).value_or(sharing.max_reservations);
  sharing.require_declared_queue = spec["requireDeclaredQueue"].boolean().value_or(false);
  if (const Field label = spec["gpuModelLabel"]; label.is_set()) {
    sharing.gpu_model_label = read_qualified_name(label, "label key");
  }
  sharing.usage_half_life = read_positive_duration(spec["usageHalfLife"]);
  sharing.reclaim_delay = spec["reclaimDelay"].duration().value_or(sharing.reclaim_delay);
  return sharing;
}

}  // namespace muster
