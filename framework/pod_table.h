// Owns pods, and finds them by UID. It reads like a map, but each key is the pod's own copy of its UID.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include <absl/container/flat_hash_set.h>

#include "framework/pod.h"

namespace muster {

class PodTable {
  using Entry = std::pair<const std::string&, std::unique_ptr<Pod>>;
  struct ByUid {
    using is_transparent = void;

    static std::string_view uid_of(std::string_view uid) { return uid; }
    static std::string_view uid_of(const Entry& entry) { return entry.first; }
    size_t operator()(const auto& one) const { return absl::HashOf(uid_of(one)); }
    bool operator()(const auto& a, const auto& b) const { return uid_of(a) == uid_of(b); }
  };
  using Entries = absl::flat_hash_set<Entry, ByUid, ByUid>;

 public:
  // The UID must be new, and may not change afterwards.
  Pod& add(std::string uid) {
    auto pod = std::make_unique<Pod>();
    pod->ref.uid = std::move(uid);
    const std::string& key = pod->ref.uid;
    return *entries_.insert(Entry(key, std::move(pod))).first->second;
  }
  void erase(const Pod& pod) { entries_.erase(find(pod.ref.uid)); }

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  Entries::const_iterator find(std::string_view uid) const { return entries_.find(uid); }
  bool contains(std::string_view uid) const { return entries_.contains(uid); }
  size_t count(std::string_view uid) const { return entries_.count(uid); }
  const std::unique_ptr<Pod>& at(std::string_view uid) const {
    if (!contains(uid)) throw std::out_of_range("no pod has this UID");
    return find(uid)->second;
  }

 private:
  Entries entries_;
};

}  // namespace muster
