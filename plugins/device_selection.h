// Which devices a list of CEL expressions accepts. Each is compiled once, and run once on each device of
// each version of a slice.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/status/status.h>

#include "framework/devices.h"
#include "plugins/cel/program.h"

namespace muster {

class DeviceSelection {
 public:
  enum class Mark : uint8_t { kRejected, kAccepted, kFailed };

  explicit DeviceSelection(const std::vector<Name>& expressions) {
    for (const Name& expression : expressions) {
      const absl::StatusOr<cel::Program> program = cel::Program::compile(expression.text());
      compiled_.Update(program.status());
      if (program.ok()) programs_.push_back(*program);
    }
  }

  const absl::Status& compiled() const { return compiled_; }
  bool fails_anywhere() const { return fails_anywhere_; }
  // One for each device of a slice that existed at the last refresh().
  const std::vector<Mark>& marks(const Slice& slice) const { return marks_.at(slice.serial); }

  // An expression runs only on the devices that those before it accept.
  absl::StatusOr<bool> evaluate(const DeviceInfo& device) const {
    for (const cel::Program& program : programs_) {
      absl::StatusOr<bool> accepted = program.matches(device.properties);
      if (!accepted.ok() || !*accepted) return accepted;
    }
    return true;
  }

  void refresh(const Devices& devices) {
    if (!compiled_.ok() || std::exchange(version_, devices.slices_version()) == devices.slices_version())
      return;
    auto old = std::exchange(marks_, {});
    fails_anywhere_ = false;
    for (const auto& [name, slice] : devices.slices()) {
      const auto known = old.find(slice->serial);
      const auto& marks = marks_[slice->serial] =
          known != old.end() ? std::move(known->second) : mark(*slice);
      fails_anywhere_ |= std::ranges::contains(marks, Mark::kFailed);
    }
  }

 private:
  std::vector<Mark> mark(const Slice& slice) const {
    std::vector<Mark> marks;
    marks.reserve(slice.devices.size());
    for (const DeviceInfo& device : slice.devices) {
      const absl::StatusOr<bool> accepted = evaluate(device);
      marks.push_back(!accepted.ok() ? Mark::kFailed : *accepted ? Mark::kAccepted : Mark::kRejected);
    }
    return marks;
  }

  std::vector<cel::Program> programs_;
  absl::Status compiled_;
  uint64_t version_ = 0;
  absl::flat_hash_map<uint64_t, std::vector<Mark>> marks_;  // By the slice's serial.
  bool fails_anywhere_ = false;
};

// Keeps the selections that were used last, for one Cluster.
class DeviceSelections {
 public:
  // Up to date until a slice changes.
  std::shared_ptr<const DeviceSelection> get(const std::vector<Name>& expressions, const Devices& devices) {
    if (!cached_.contains(expressions)) {
      const size_t limit = std::clamp(kMaxSlices / (devices.slices().size() + 1), kMinKept, kMaxKept);
      while (cached_.size() >= limit) {
        cached_.erase(std::ranges::min_element(cached_, {}, [](const auto& e) { return e.second.last_use; }));
      }
      cached_[expressions].selection = std::make_shared<DeviceSelection>(expressions);
    }
    Cached& cached = cached_.at(expressions);
    cached.last_use = ++uses_;
    cached.selection->refresh(devices);
    return cached.selection;
  }

 private:
  // Some 40 MiB, at about 80 bytes for each slice in each selection.
  static constexpr size_t kMaxSlices = 500'000;
  static constexpr size_t kMinKept = 32;
  static constexpr size_t kMaxKept = 512;

  struct Cached {
    std::shared_ptr<DeviceSelection> selection;
    uint64_t last_use = 0;
  };

  absl::flat_hash_map<std::vector<Name>, Cached> cached_;
  uint64_t uses_ = 0;
};

}  // namespace muster
