// Saves what scheduling reads of a cluster as one JSON document, which read_manifests() reads back.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/documents.h"
#include "scheduler/kube/transport.h"

namespace muster::simulate {

inline constexpr std::string_view kSnapshotKind = "Snapshot";
inline constexpr std::string_view kSnapshotVersion = "muster.scheduler/v1";
// What a snapshot's `collections` says of each.
inline constexpr std::string_view kKindListed = "listed";
inline constexpr std::string_view kKindAbsent = "absent";
inline constexpr std::string_view kKindForbidden = "forbidden";
inline constexpr std::string_view kKindFailed = "failed";
// Set on an item that muster could not decode.
inline constexpr std::string_view kUnreadableField = "unreadable";

struct Snapshot {
  std::string text;
  size_t objects = 0;
  std::vector<std::string> notices;
};

using SendRequest = std::function<absl::StatusOr<kube::Response>(kube::Request)>;

// Sends only GETs. `on_progress` is given the number of objects so far, after each page.
absl::StatusOr<Snapshot> take_snapshot(const SendRequest& send, std::span<const ConfigDocument> config,
                                       absl::Time now, const std::function<void(size_t)>& on_progress);

// Whether a snapshot keeps an annotation with this key.
bool is_scheduling_annotation(std::string_view key);

}  // namespace muster::simulate
