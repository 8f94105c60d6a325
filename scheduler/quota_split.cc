#include "scheduler/quota_split.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <vector>

namespace muster {
namespace {

struct QuotaGrant {
  GpuHolding* holding;
  double gpus;
};

// Scales down the grants in the pool to what its quota has left.
void fit_grants(std::span<QuotaGrant> grants, PoolId pool, const Name& resource, double quota) {
  auto inside = grants | std::views::filter([&](const QuotaGrant& grant) {
                  return grant.holding->resource == resource && grant.holding->where.contains(pool);
                });
  double asked = 0;
  for (const QuotaGrant& grant : inside) {
    quota -= grant.holding->covered;
    asked += grant.gpus;
  }
  quota = std::max(quota, 0.0);
  if (asked <= quota) return;
  for (QuotaGrant& grant : inside) grant.gpus = grant.gpus * quota / asked;
}

void cover_by_quota(const Queue& queue, std::span<GpuHolding* const> holdings) {
  std::vector<QuotaGrant> grants;
  std::set<std::pair<PoolId, Name>> bounds;
  for (GpuHolding* holding : holdings) {
    bool named = false;
    for (PoolId pool : holding->where) {
      if (!queue.quota_in(pool).lists(holding->resource)) continue;
      bounds.emplace(pool, holding->resource);
      named = true;
    }
    grants.push_back({holding, named ? holding->gpus - holding->covered : 0});
  }
  // The whole cluster comes last, so that what a model's or a shard's quota refuses takes none of the total.
  for (const auto& [pool, resource] : bounds | std::views::reverse)
    fit_grants(grants, pool, resource, static_cast<double>(queue.quota_in(pool)[resource]));
  for (const auto& [holding, gpus] : grants)
    holding->covered = std::min(holding->covered + gpus, holding->gpus);
}

}  // namespace

void cover_by_quotas(const QueueTree& queues, std::span<GpuHolding> holdings) {
  absl::flat_hash_map<const Queue*, std::vector<GpuHolding*>> below;
  for (GpuHolding& holding : holdings) {
    for (const Queue* level = queues.find(holding.queue); level != nullptr; level = level->above) {
      if (level->guardian == level) below[level].push_back(&holding);
    }
  }
  for (const Queue* queue : queues.declared() | std::views::reverse) {
    if (const auto found = below.find(queue); found != below.end()) cover_by_quota(*queue, found->second);
  }
}

}  // namespace muster
