// Follows the Queue, SchedulingShard and SchedulerConfig objects, whenever the server has their CRDs.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>

#include "config/objects.h"
#include "scheduler/kube/discovery.h"
#include "scheduler/kube/json.h"
#include "scheduler/kube/reflector.h"

namespace muster {

class ConfigWatch {
 public:
  struct Object {
    kube::ObjectMeta metadata;
    kube::Json spec;
    kube::Json status;

    void fields(auto& f) {
      f("metadata", 0, metadata);
      f("spec", 0, spec);
      f("status", 0, status);
    }
  };

  // `on_change` first runs when every kind has been listed or found missing, and then when a spec changes.
  ConfigWatch(kube::Transport& transport, kube::Clock& clock, std::span<const PluginTraits> plugins,
              std::function<void(bool queues_changed)> on_change);
  ConfigWatch(const ConfigWatch&) = delete;

  // These two have the same keys.
  const ConfigObjects& terms() const { return terms_; }
  const std::map<ConfigKey, Object>& objects() const { return objects_; }
  // Whether a Queue has changed since a leader last wrote its status.
  bool any_queue_unobserved() const;

 private:
  void follow(ObjectKind kind);
  void replace(ObjectKind kind, std::vector<Object> all);
  void upsert(ObjectKind kind, Object object);
  void remove(const ConfigKey& key);
  void changed(bool queues);
  void answered(ObjectKind kind);
  void probe_later(int successes);

  kube::Transport& transport_;
  kube::Clock& clock_;
  std::span<const PluginTraits> plugins_;
  std::function<void(bool)> on_change_;
  ConfigObjects terms_;
  std::map<ConfigKey, Object> objects_;
  std::set<ObjectKind> awaited_{kObjectKinds.begin(), kObjectKinds.end()};
  bool queues_changed_ = false;
  std::map<ObjectKind, kube::TypedReflector<Object>> reflectors_;
  std::optional<kube::Discovery> discovery_;
  kube::Handle probe_;
  kube::Handle telling_;
};

}  // namespace muster
