#include "framework/name.h"

#include <mutex>

#include <absl/container/flat_hash_map.h>

namespace muster {

struct Name::Table {
  std::mutex mutex;
  absl::flat_hash_map<std::string_view, Entry*> entries;
};

Name::Table& Name::table() {
  static Table& table = *new Table;  // Outlives every static Name.
  return table;
}

Name::Name(std::string_view text) {
  if (text.empty()) return;
  const std::scoped_lock lock(table().mutex);
  if (auto found = table().entries.find(text); found != table().entries.end()) {
    entry_ = found->second;
    entry_->references.fetch_add(1, std::memory_order_relaxed);
    return;
  }
  entry_ = new Entry{1, std::string(text)};
  table().entries.emplace(entry_->text, entry_);
}

void Name::release() {
  for (long seen = entry_->references.load(std::memory_order_relaxed); seen > 1;) {
    if (entry_->references.compare_exchange_weak(seen, seen - 1, std::memory_order_release)) return;
  }
  // The last reference goes under the lock, so that no other thread finds an entry that is dying.
  const std::scoped_lock lock(table().mutex);
  if (entry_->references.fetch_sub(1, std::memory_order_acq_rel) > 1) return;
  table().entries.erase(entry_->text);
  delete entry_;
}

}  // namespace muster
