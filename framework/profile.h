// Configured plugins, sorted by what they do.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "framework/plugin.h"

namespace muster {

struct Profile {
  template <typename Scorer>
  struct Weighted {
    const Scorer* scorer;
    int64_t weight;
  };

  // Enlists `plugin` under each interface that it implements. With a weight of 0 it does not score.
  void add(std::unique_ptr<const Plugin> plugin, int weight = 0, std::string_view name = {}) {
    names[plugin.get()] = name;
    auto enlist = [&]<typename Role>(std::vector<const Role*>& list) {
      if (const auto* role = dynamic_cast<const Role*>(plugin.get())) list.push_back(role);
    };
    auto enlist_scorer = [&]<typename Role>(std::vector<Weighted<Role>>& list) {
      const auto* role = dynamic_cast<const Role*>(plugin.get());
      if (role != nullptr && weight > 0) list.push_back({role, weight});
    };
    enlist(filters);
    enlist(cluster_filters);
    enlist(orders);
    enlist(admits);
    enlist(reserves);
    enlist_scorer(scores);
    enlist_scorer(cluster_scores);
    const auto* learner = dynamic_cast<const DemandScore*>(plugin.get());
    if (learner != nullptr && weight > 0 && learner->reads_demand()) demand_scores.push_back(learner);
    owned.push_back(std::move(plugin));
  }

  std::vector<const Filter*> filters;
  std::vector<const ClusterFilter*> cluster_filters;
  std::vector<Weighted<Score>> scores;
  std::vector<const DemandScore*> demand_scores;  // Each is among `scores` too.
  // Also among `scores`. Where a DemandScore speaks, it only breaks ties.
  const Score* tie_breaker = nullptr;
  std::vector<Weighted<ClusterScore>> cluster_scores;
  std::vector<const Order*> orders;
  std::vector<const Admit*> admits;
  std::vector<const Reserve*> reserves;
  std::vector<std::unique_ptr<const Plugin>> owned;
  std::map<const Plugin*, std::string_view> names;  // Static text.
};

struct Profiles {
  Profile base;  // Orders and admits every gang, and serves whatever has no profile of its own.
  std::map<Name, Profile> by_shard;
  // By scheduler name and then by shard. Each has an entry with no name, for all other shards.
  std::map<Name, std::map<Name, Profile>> by_scheduler;

  const Profile& of(const Name& scheduler, const Name& shard) const {
    if (const auto own = by_scheduler.find(scheduler); own != by_scheduler.end()) {
      const auto found = own->second.find(shard);
      return found != own->second.end() ? found->second : own->second.at(Name());
    }
    const auto found = by_shard.find(shard);
    return found != by_shard.end() ? found->second : base;
  }
};

}  // namespace muster
