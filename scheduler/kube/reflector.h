// Keeps a listener in step with one collection: a paged list, then a watch, and a fresh list whenever
// the watch cannot be trusted to go on. It never gives up, and retries at least every few seconds.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "scheduler/kube/clock.h"
#include "scheduler/kube/transport.h"
#include "scheduler/kube/wire.h"

namespace muster::kube {

struct Collection {
  std::string path;             // Such as "/api/v1/pods" or "/apis/node.k8s.io/v1/runtimeclasses".
  std::string field_selector;   // Not yet escaped.
  bool optional = false;        // Whether a 403 or 404 means "do without".
  bool often_absent = false;    // Its owner should wait for a Discovery to find it, rather than poll it.
  bool takes_protobuf = false;  // Its listener gives each field's number.
};

// As RBAC and kubectl name a collection: "pods", or "runtimeclasses.node.k8s.io".
std::string resource_name(std::string_view path);

class Reflector {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;

    // A list starts, or starts over: forget whatever is staged.
    virtual void begin_list() = 0;
    // One item of the list, as its page arrives. Convert it and set it aside.
    virtual void stage(const Source& object) = 0;
    // The list is complete: the staged items are the whole collection.
    virtual void replace() = 0;

    virtual void upsert(const Source& object) = 0;
    // The object was deleted, or left the field selector.
    virtual void remove(const Source& object) = 0;

    // An optional kind is forbidden or absent. Called at most once, and never after replace(): a kind
    // once read keeps its last state. replace() follows if the kind appears.
    virtual void unavailable() = 0;
  };

  // Starts listing. The listener may destroy the Reflector from inside any of its calls.
  Reflector(Transport& transport, Clock& clock, Collection collection, Listener& listener);
  Reflector(const Reflector&) = delete;
  ~Reflector();

 private:
  class Loop;
  std::shared_ptr<Loop> loop_;
};

void log_undecodable(const std::string& path, const Source& object, const absl::Status& error);

// A Reflector that decodes each object as `Wire` and converts it to the `Value` that its owner keeps.
template <class Wire, class Value = Wire>
class TypedReflector final : private Reflector::Listener {
 public:
  struct Callbacks {
    std::function<Value(Wire)> convert;  // May be left out if Value is Wire.
    // May be left out. Gives a stand-in for an object that does not decode; without one, the object
    // is logged and counts as absent.
    std::function<std::optional<Value>(const Source&, const absl::Status&)> salvage;
    std::function<void(std::vector<Value>)> replace;
    std::function<void(Value)> upsert;
    std::function<void(ObjectMeta)> remove;
    std::function<void()> unavailable;  // May be left out.
  };

  TypedReflector(Transport& transport, Clock& clock, Collection collection, Callbacks callbacks)
      : path_(collection.path),
        callbacks_(std::move(callbacks)),
        reflector_(transport, clock, std::move(collection), *this) {}

 private:
  std::optional<Value> to_value(const Source& object) const {
    absl::StatusOr<Wire> wire = decode<Wire>(object);
    if (!wire.ok()) {
      log_undecodable(path_, object, wire.status());
      return callbacks_.salvage ? callbacks_.salvage(object, wire.status()) : std::nullopt;
    }
    if constexpr (std::same_as<Wire, Value>) {
      if (!callbacks_.convert) return *std::move(wire);
    }
    return callbacks_.convert(*std::move(wire));
  }

  void begin_list() override { staged_.clear(); }
  void stage(const Source& object) override {
    if (std::optional<Value> value = to_value(object)) staged_.push_back(*std::move(value));
  }
  void replace() override { callbacks_.replace(std::exchange(staged_, {})); }
  void upsert(const Source& object) override {
    if (std::optional<Value> value = to_value(object)) {
      callbacks_.upsert(*std::move(value));
    } else {
      remove(object);
    }
  }
  void remove(const Source& object) override { callbacks_.remove(metadata_of(object)); }
  void unavailable() override {
    if (callbacks_.unavailable) callbacks_.unavailable();
  }

  std::string path_;
  Callbacks callbacks_;
  std::vector<Value> staged_;
  Reflector reflector_;
};

}  // namespace muster::kube
