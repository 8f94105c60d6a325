// Pools are the parts of the cluster in which queues' use is counted: the whole, each shard, and each
// GPU model that some queue has terms for.
#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>

namespace muster {

using PoolId = uint32_t;

inline constexpr PoolId kWholeCluster = 0;

// The pools that one node lies in, or that several all do. The widest comes first.
class Pools {
 public:
  // Adding the whole cluster changes nothing.
  void add(PoolId pool) {
    if (pool != kWholeCluster) ids_.at(size_++) = pool;
  }

  auto begin() const { return ids_.begin(); }
  auto end() const { return ids_.begin() + size_; }
  PoolId narrowest() const { return ids_[size_ - 1]; }
  bool contains(PoolId pool) const { return std::ranges::contains(*this, pool); }
  bool includes(const Pools& other) const {
    return std::ranges::all_of(other, [&](PoolId pool) { return contains(pool); });
  }
  Pools common_with(const Pools& other) const {
    Pools common;
    for (PoolId pool : *this) {
      if (other.contains(pool)) common.add(pool);
    }
    return common;
  }

  auto operator<=>(const Pools&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Pools& pools) {
    return Hash::combine(std::move(hash), pools.ids_);
  }

 private:
  std::array<PoolId, 3> ids_{};
  uint32_t size_ = 1;
};

}  // namespace muster
