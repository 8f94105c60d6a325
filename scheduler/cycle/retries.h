// Says when gangs that found no victims look again. A search that fails can read every pod, and in a busy
// cluster almost any change might let one succeed. So like gangs wake together, those that have failed least
// first, and repeated failures get a tenth of the time.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <variant>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/node_hash_map.h>

#include "scheduler/cycle/dead_ends.h"

namespace muster {

// Effort is estimated from the work done, and never timed, so that the same input gives the same Plans.
class Retries {
 public:
  using Seeker = std::variant<GangKind, GangId>;

  // `ration` is the effort that searches may waste in one cycle, or in a burst.
  explicit Retries(absl::Duration ration) : ration_(ration) {}

  // Adds to `news` the Topics of the gangs that are to look again. Call it before each cycle.
  void hear(News& news, absl::Time now);
  absl::Time due() const;

  // Whether the search has to wait. If so, `read` gets the Topic of its turn.
  bool postpones(const Seeker& seeker, int32_t priority, Topics& read);
  void succeeded(const Seeker& seeker);
  void failed(const Seeker& seeker, absl::Duration effort);
  // Watches `until` on behalf of the gang, and adds to `read` the Topic of its next turn.
  void watch(const Seeker& seeker, int32_t priority, const Topics& until, Topics& read);

 private:
  // By failures, priority and ticket. After a few failures only the ticket counts, so that none starves.
  using Place = std::tuple<int, int64_t, uint64_t>;

  struct Entry {
    Topic changed;  // For those that have failed.
    Topic resumed;  // For those whose search was postponed.
    Topics watched;
    bool stale = false;  // One of those has been announced.
    bool has_turn = false;
    bool forsaken = false;  // Nobody waited for it at the last sweep.
    int failures = 0;
    int32_t priority = 0;
    absl::Duration effort;
    uint64_t ticket = 0;
    std::optional<Place> place;
  };

  absl::Duration debt() const;
  void charge(absl::Duration effort);
  void enqueue(Entry& entry);
  bool dequeue(Entry& entry);
  void stop_watching(Entry& entry);
  void sweep();

  const absl::Duration ration_;
  absl::Time now_;
  absl::Time rested_at_ = absl::InfinitePast();
  absl::Duration wasted_;  // In this cycle.
  absl::node_hash_map<Seeker, Entry> entries_;
  absl::flat_hash_map<Topic, absl::flat_hash_set<Entry*>> watchers_;
  std::map<Place, Entry*> line_;
  uint64_t last_ticket_ = 0;
  size_t calls_since_sweep_ = 0;
};

}  // namespace muster
