// Keeps the queues' recent use in a ConfigMap, so that the next leader goes on from it.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "framework/plan.h"
#include "scheduler/kube/transport.h"

namespace muster {

inline constexpr size_t kMaxUsageBytes = 512 << 10;  // Half of what a ConfigMap holds.

// Where the queues do not all fit in kMaxUsageBytes, those that used least are left out.
std::string format_usage(const RecentUse& use);
absl::StatusOr<RecentUse> parse_usage(std::string_view text);

// Lives on the clock's thread, and starts by reading. It writes nothing until a read has been answered, so
// that an outage at start costs no history.
class UsageStore {
 public:
  struct Callbacks {
    std::function<bool()> still_leading;
    std::function<void(RecentUse)> restore;  // At most once. After `ready` if the server was slow.
    std::function<void()> ready;             // Once: when the first read ends, which is within 2 s.
  };

  UsageStore(kube::Transport& transport, kube::Clock& clock, std::string ns, std::string name,
             Callbacks callbacks);
  UsageStore(const UsageStore&) = delete;

  // Writes are a few seconds apart, and only the newest value is kept for the next.
  void save(RecentUse use);
  // Tries once to write what is not saved yet, and then runs `done`. Nothing is written after that.
  void drain(kube::Callback done);

 private:
  using Result = absl::StatusOr<kube::Response>;

  void read();
  void on_read(const Result& result);
  void take_in(const kube::Response& response);
  void write_if_due();
  void write(bool create);
  void on_written(const Result& result);
  void complain(std::string_view verb, const Result& result);
  std::string collection() const;

  kube::Transport& transport_;
  kube::Clock& clock_;
  const std::string ns_;
  const std::string name_;
  Callbacks callbacks_;
  const absl::Duration began_;

  bool has_read_ = false;
  bool writing_ = false;
  bool resting_ = false;
  bool draining_ = false;
  std::optional<int> logged_status_;  // Of the failure last logged; 0 if it had no reply.
  std::optional<RecentUse> unsaved_;
  std::optional<RecentUse> in_flight_;
  kube::Callback drained_;
  kube::Handle step_;  // The one request or pause.
};

}  // namespace muster
