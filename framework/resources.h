// Amounts of named resources, as integers: millicores for cpu and whole units for the rest.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>

#include <absl/container/inlined_vector.h>

#include "framework/name.h"
#include "framework/quantity.h"

namespace muster {

inline const Name kCpu{"cpu"};
inline const Name kMemory{"memory"};
inline const Name kPods{"pods"};
inline const std::array kGpuResources = {Name{"nvidia.com/gpu"}, Name{"amd.com/gpu"}};

// A short list sorted by name. A resource that is not listed reads as 0.
template <typename Amount>
class Amounts {
 public:
  using Entry = std::pair<Name, Amount>;

  Amounts() = default;
  Amounts(std::initializer_list<Entry> entries) {
    for (const auto& [name, amount] : entries) set(name, amount);
  }

  template <typename Other>
    requires std::is_class_v<Amount> || std::is_class_v<Other>
  Amounts(const Amounts<Other>& other) : entries_(other.begin(), other.end()) {}

  Amount operator[](const Name& name) const {
    for (const Entry& entry : entries_) {
      if (entry.first == name) return entry.second;
    }
    return {};
  }
  bool lists(const Name& name) const { return std::ranges::contains(entries_, name, &Entry::first); }
  void set(const Name& name, Amount amount) { slot(name)->second = amount; }

  // Adds `sign` times `other`. A total of 0 is dropped, so that taking away undoes adding exactly.
  void add(const auto& other, int sign = 1) {
    for (const auto& [name, amount] : other) {
      const auto entry = slot(name);
      entry->second += Amount{amount} * sign;
      if (entry->second == 0) entries_.erase(entry);
    }
  }

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }

  bool operator==(const Amounts&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Amounts& amounts) {
    return Hash::combine(std::move(hash), amounts.entries_);
  }

 private:
  auto slot(const Name& name) {
    const auto found = std::ranges::find(entries_, name, &Entry::first);
    if (found != entries_.end()) return found;
    return entries_.emplace(std::ranges::lower_bound(entries_, name, {}, &Entry::first), name, Amount{});
  }

  absl::InlinedVector<Entry, 4> entries_;  // Most lists come to cpu, memory, pods and a GPU.
};

// What one pod asks for, one node offers or one queue is allowed.
using Resources = Amounts<int64_t>;
// A sum of Resources, wide enough that it never wraps.
using Usage = Amounts<Int128>;

// `quantity` in the unit that `resource` is counted in.
inline int64_t amount_of(const Name& resource, Quantity quantity) {
  return resource == kCpu ? quantity.millis() : quantity.units();
}

// An amount as a person would write it: `1500m`, `8Gi`, `4`.
std::string format_amount(const Name& resource, Int128 amount);

auto gpus_in(const auto& amounts) {
  decltype(amounts[kPods] + Int128{}) total = 0;
  for (const Name& gpu : kGpuResources) total += amounts[gpu];
  return total;
}

}  // namespace muster
