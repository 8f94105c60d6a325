// The rules of queues, worked out from a Story and a list of pods. It shares no code with the engine.
#pragma once

#include <map>
#include <set>

#include "test/sharing/story.h"

namespace muster::testing {

// A pod on a node.
struct Tenant {
  const Job* job;
  const NodeInfo* node;
  absl::Time since;
};

using Tenants = std::vector<Tenant>;

class Oracle {
 public:
  using Path = std::vector<const QueueSpec*>;

  explicit Oracle(const Story& story) : story_(story) {
    for (const QueueSpec& queue : story.config.queues) {
      Path path = queue.parent.empty() ? Path() : paths_.at(queue.parent);
      path.insert(path.begin(), &queue);
      paths_[queue.name] = path;
    }
  }

  // From the job's queue up.
  const Path& path(const Job& job) const { return paths_.at(job.member.queue_name); }
  // The part of it below the queue that the two have in common.
  Path path_apart(const Job& job, const Job& other) const {
    Path apart = path(job);
    std::erase_if(apart, [&](const QueueSpec* queue) { return std::ranges::contains(path(other), queue); });
    return apart;
  }

  static int64_t ask(const Job& job, const Name& resource) { return job.member.shape->requests[resource]; }
  static Name model_of(const NodeInfo& node) { return node.labels.value(kModelLabel); }
  static int count(const Tenants& tenants, const Job& job) {
    return static_cast<int>(std::ranges::count(tenants, &job, &Tenant::job));
  }

  // On nodes of one model, or on all.
  int64_t use(const Tenants& tenants, const QueueSpec& queue, const Name& resource,
              const Name& model = {}) const {
    int64_t sum = 0;
    for (const Tenant& tenant : tenants) {
      if (std::ranges::contains(path(*tenant.job), &queue) &&
          (model.empty() || model_of(*tenant.node) == model))
        sum += ask(*tenant.job, resource);
    }
    return sum;
  }

  // The name of a node or a queue that the pods overfill, or empty.
  Name overfilled(const Tenants& tenants) const {
    for (const NodeInfo& node : story_.nodes) {
      if (room_on(tenants, node, kGpu) < 0 || room_on(tenants, node, kCpu) < 0) return node.name;
    }
    for (const QueueSpec& queue : story_.config.queues) {
      for (const auto& [resource, limit] : queue.limit) {
        if (use(tenants, queue, resource) > limit) return queue.name;
      }
      for (const PoolTerms& terms : queue.pools) {
        if (terms.limit.lists(kGpu) && use(tenants, queue, kGpu, terms.pool.name) > terms.limit[kGpu])
          return queue.name;
      }
    }
    return {};
  }

  // Whether the job asks for something that the quota names, and the queue stays within it with `more`
  // members on nodes of `model`. GPUs that a quota omits count as 0.
  bool within_quota(const Tenants& tenants, const QueueSpec& queue, const Job& job, int more,
                    const Name& model) const {
    bool any_named = false;
    for (const Name& resource : {kGpu, kCpu}) {
      if (ask(job, resource) == 0) continue;
      bool named = false;
      auto holds = [&](const Resources& quota, const Name& where) {
        if (!quota.lists(resource)) return true;
        named = true;
        return use(tenants, queue, resource, where) + more * ask(job, resource) <= quota[resource];
      };
      if (!holds(queue.quota, {})) return false;
      for (const PoolTerms& terms : queue.pools) {
        if (terms.pool.name == model && !holds(terms.quota, model)) return false;
      }
      if (!named && resource == kGpu) return false;
      any_named = any_named || named;
    }
    return any_named;
  }

  // The nodes on which the job could start within the quota of `queue`.
  std::vector<const NodeInfo*> nodes_within_quota(const Tenants& tenants, const QueueSpec& queue,
                                                  const Job& job) const {
    std::vector<const NodeInfo*> nodes;
    for (const NodeInfo& node : story_.nodes) {
      if (selects(job, node) && within_quota(tenants, queue, job, job.minimum, model_of(node)))
        nodes.push_back(&node);
    }
    return nodes;
  }

  static bool selects(const Job& job, const NodeInfo& node) {
    const Name model = job.member.shape->node_selector.value(kModelLabel);
    return model.empty() || model == model_of(node);
  }

  bool is_protected(const Tenant& tenant, absl::Time now) const {
    const Path& up = path(*tenant.job);
    const auto rule = std::ranges::find_if(up, [](const QueueSpec* q) { return q->min_runtime.has_value(); });
    return !tenant.job->member.preemptible ||
           (rule != up.end() && now < tenant.since + (*rule)->min_runtime.value_or(absl::ZeroDuration()));
  }

  // Members are alike, and each node has one model, so filling node by node is exact.
  bool fits(const Tenants& tenants, const Job& job, const std::vector<const NodeInfo*>& nodes) const {
    for (const Name& rack : {Name("r0"), Name("r1")}) {
      Tenants with = tenants;
      for (const NodeInfo* node : nodes) {
        if (!job.member.topology.required.empty() && node->labels.value(kRackLabel) != rack) continue;
        do {
          if (count(with, job) == job.minimum) return true;
          with.push_back({&job, node});
        } while (overfilled(with).empty());
        with.pop_back();
      }
    }
    return false;
  }

  // Tries every order of taking what is reclaimable: an elastic member or a whole gang, unprotected, while
  // its queue and each parent below the common one are above their quotas. Queues below the job's own
  // are left out, since they share its quota.
  bool fits_after_reclaim(const Tenants& tenants, const Job& job, const std::vector<const NodeInfo*>& nodes,
                          absl::Time now) const {
    auto is_candidate = [&](const Tenant& tenant) {
      return !is_protected(tenant, now) && !path_apart(job, *tenant.job).empty() &&
             is_borrowed(tenants, tenant, job);
    };
    Tenants fixed;
    Tenants candidates;
    for (const Tenant& tenant : tenants) (is_candidate(tenant) ? candidates : fixed).push_back(tenant);
    if (!fits(fixed, job, nodes)) return false;

    std::set<uint64_t> seen{0};
    for (std::vector<uint64_t> open{0}; !open.empty() && seen.size() < kMaxStates;) {
      const uint64_t gone = open.back();
      open.pop_back();
      Tenants left = fixed;
      std::map<const Job*, uint64_t> members;
      for (size_t i = 0; i < candidates.size(); ++i) {
        if ((gone >> i & 1) != 0) continue;
        left.push_back(candidates[i]);
        members[candidates[i].job] |= uint64_t{1} << i;
      }
      if (fits(left, job, nodes)) return true;
      for (size_t i = 0; i < candidates.size(); ++i) {
        const Job& victim = *candidates[i].job;
        if ((gone >> i & 1) != 0 || !is_borrowed(left, candidates[i], job)) continue;
        const bool elastic = count(left, victim) > victim.minimum;
        if (!elastic && count(fixed, victim) > 0) continue;
        const uint64_t next = gone | (elastic ? uint64_t{1} << i : members[&victim]);
        if (seen.insert(next).second) open.push_back(next);
      }
    }
    return false;
  }

 private:
  static constexpr size_t kMaxStates = 2000;

  static int64_t room_on(const Tenants& tenants, const NodeInfo& node, const Name& resource) {
    int64_t room = node.allocatable[resource];
    for (const Tenant& tenant : tenants) room -= tenant.node == &node ? ask(*tenant.job, resource) : 0;
    return room;
  }

  bool is_borrowed(const Tenants& tenants, const Tenant& tenant, const Job& claimant) const {
    return std::ranges::none_of(path_apart(*tenant.job, claimant), [&](const QueueSpec* queue) {
      return within_quota(tenants, *queue, *tenant.job, 0, model_of(*tenant.node));
    });
  }

  const Story& story_;
  std::map<Name, Path> paths_;
};

}  // namespace muster::testing
