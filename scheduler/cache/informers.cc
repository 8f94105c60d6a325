#include "scheduler/cache/informers.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <absl/log/log.h>
#include <absl/strings/str_cat.h>

#include "scheduler/cache/budget_kinds.h"
#include "scheduler/cache/decode.h"
#include "scheduler/cache/device_kinds.h"
#include "scheduler/cache/dialects.h"
#include "scheduler/cache/storage_kinds.h"
#include "scheduler/cache/workload_kinds.h"
#include "scheduler/kube/reflector.h"

namespace muster {
namespace {

// How long optional kinds may keep scheduling waiting, once the required ones are listed.
constexpr absl::Duration kPatience = absl::Seconds(5);

}  // namespace

cache::Kinds watched_kinds(bool with_workloads) {
  cache::Kinds kinds;
  // Pods that have ended are watched too: a Succeeded member counts toward its gang.
  kinds.require("/api/v1/pods", decode_pod);
  kinds.require("/api/v1/nodes", decode_node);
  kinds.watch("/api/v1/namespaces", decode_namespace);
  kinds.watch("/apis/node.k8s.io/v1/runtimeclasses", decode_runtime_class);
  cache::watch_budgets(kinds);
  cache::watch_storage(kinds);
  cache::watch_devices(kinds);
  cache::watch_declarations(kinds);
  if (with_workloads) cache::watch_workloads(kinds);
  return kinds;
}

struct Informers::Kind {
  kube::Collection collection;
  bool answered = false;
  std::unique_ptr<kube::Reflector::Listener> informer;
  std::optional<kube::Reflector> reflector;
};

Informers::Informers(kube::Transport& transport, kube::Clock& clock, std::function<void(Change)> on_change,
                     std::function<void()> on_synced)
    : transport_(transport),
      clock_(clock),
      on_change_(std::move(on_change)),
      on_synced_(std::move(on_synced)) {
  std::vector<std::string> to_discover;
  for (cache::Kinds kinds = watched_kinds(false); auto& [collection, make_listener] : kinds.all) {
    if (collection.often_absent) to_discover.push_back(collection.path);
    add(std::move(collection), make_listener);
  }
  standing_kinds_ = kinds_.size();
  discovery_.emplace(transport_, clock_, to_discover,
                     [this](const std::string& path, bool served) { discovered(path, served); });
}

Informers::~Informers() = default;

void Informers::follow_workloads(bool follow) {
  if (!follow) kinds_.resize(standing_kinds_);
  if (!follow || kinds_.size() > standing_kinds_) return;
  cache::Kinds kinds;
  cache::watch_workloads(kinds);
  for (auto& [collection, make_listener] : kinds.all) add(std::move(collection), make_listener);
}

void Informers::add(kube::Collection collection, const cache::MakeListener& make_listener) {
  Kind& kind = *kinds_.emplace_back(std::make_unique<Kind>());
  kind.collection = std::move(collection);
  kind.informer = make_listener(on_change_, [this, &kind] { answered(kind); });
  if (!kind.collection.often_absent)
    kind.reflector.emplace(transport_, clock_, kind.collection, *kind.informer);
}

void Informers::discovered(const std::string& path, bool served) {
  Kind& kind = **std::ranges::find(kinds_, path, [](const auto& other) { return other->collection.path; });
  if (served) {
    kind.reflector.emplace(transport_, clock_, kind.collection, *kind.informer);
  } else {
    answered(kind);
  }
}

void Informers::answered(Kind& kind) {
  if (std::exchange(kind.answered, true) || synced_) return;
  const auto required_and_missing = [](const auto& other) {
    return !other->answered && !other->collection.optional;
  };
  if (std::ranges::all_of(kinds_, &Kind::answered)) {
    finish_sync();
  } else if (!kind.collection.optional && std::ranges::none_of(kinds_, required_and_missing)) {
    patience_ = clock_.after(kPatience, [this] { finish_sync(); });
  }
}

void Informers::finish_sync() {
  patience_.reset();
  for (const auto& kind : kinds_) {
    // Discovery has its own warning.
    LOG_IF(WARNING, !kind->answered && kind->reflector)
        << "Starting without " << kind->collection.path << ", which has not been listed yet";
  }
  synced_ = true;
  on_synced_();
}

}  // namespace muster
