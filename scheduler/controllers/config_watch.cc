#include "scheduler/controllers/config_watch.h"

#include <algorithm>

#include <absl/log/log.h>

namespace muster {
namespace {

constexpr absl::Duration kProbePeriod = absl::Milliseconds(2500);

YamlEntry tree_of(const kube::Json& json, std::string key = "") {
  YamlNode node;
  if (std::holds_alternative<kube::Json::Object>(json.value())) {
    node.type = YamlNode::Type::kMap;
    for (const auto& [name, member] : json.members()) node.entries.push_back(tree_of(member, name));
  } else if (std::holds_alternative<kube::Json::Array>(json.value())) {
    node.type = YamlNode::Type::kList;
    for (const kube::Json& item : json.items()) node.entries.push_back(tree_of(item));
  } else if (!json.is_null()) {
    const bool quoted = std::holds_alternative<std::string>(json.value());
    node = {
        .type = YamlNode::Type::kScalar, .text = quoted ? json.as_string() : json.dump(), .quoted = quoted};
  }
  return {.key = std::move(key), .node = std::make_shared<YamlNode>(std::move(node))};
}

}  // namespace

ConfigWatch::ConfigWatch(kube::Transport& transport, kube::Clock& clock,
                         std::span<const PluginTraits> plugins, std::function<void(bool)> on_change)
    : transport_(transport), clock_(clock), plugins_(plugins), on_change_(std::move(on_change)) {
  std::vector<std::string> paths(kObjectKinds.size());
  std::ranges::transform(kObjectKinds, paths.begin(), collection_path);
  discovery_.emplace(transport_, clock_, paths, [this](const std::string& path, bool served) {
    const ObjectKind kind = *std::ranges::find(kObjectKinds, path, collection_path);
    served ? follow(kind) : answered(kind);
  });
  probe_later(0);
}

void ConfigWatch::follow(ObjectKind kind) {
  reflectors_.try_emplace(
      kind, transport_, clock_, kube::Collection{.path = collection_path(kind), .optional = true},
      kube::TypedReflector<Object>::Callbacks{
          .replace = std::bind_front(&ConfigWatch::replace, this, kind),
          .upsert = std::bind_front(&ConfigWatch::upsert, this, kind),
          .remove = [this, kind](const kube::ObjectMeta& gone) { remove({kind, Name(gone.name)}); },
          .unavailable = std::bind_front(&ConfigWatch::answered, this, kind)});
}

void ConfigWatch::replace(ObjectKind kind, std::vector<Object> all) {
  std::set<ConfigKey> gone;
  for (const auto& [key, object] : objects_) {
    if (key.first == kind) gone.insert(key);
  }
  for (Object& object : all) {
    gone.erase({kind, Name(object.metadata.name)});
    upsert(kind, std::move(object));
  }
  for (const ConfigKey& key : gone) remove(key);
  answered(kind);
}

void ConfigWatch::upsert(ObjectKind kind, Object object) {
  const ConfigKey key{kind, Name(object.metadata.name)};
  const auto [slot, is_new] = objects_.try_emplace(key);
  const Object before = std::exchange(slot->second, std::move(object));
  const auto& [metadata, spec, status] = slot->second;
  const bool same_object = !is_new && before.metadata.uid == metadata.uid;
  if (same_object && before.metadata.generation == metadata.generation) return;

  const kube::Json document =
      kube::Json::Object{{"metadata", kube::Json::Object{{"name", metadata.name}}}, {"spec", spec}};
  ConfigObject& terms = terms_[key];
  terms = read_object(key, tree_of(document), plugins_, same_object ? &terms : nullptr);
  LOG_IF(ERROR, !terms.fault.empty())
      << "Refusing " << kind_name(kind) << " " << key.second << ": " << terms.fault;
  changed(kind == ObjectKind::kQueue);
}

void ConfigWatch::remove(const ConfigKey& key) {
  terms_.erase(key);
  if (objects_.erase(key) > 0) changed(key.first == ObjectKind::kQueue);
}

bool ConfigWatch::any_queue_unobserved() const {
  return std::ranges::any_of(objects_, [](const auto& entry) {
    const auto& [key, object] = entry;
    return key.first == ObjectKind::kQueue &&
           object.status["observedGeneration"] != object.metadata.generation;
  });
}

// Changes that arrive together are told together.
void ConfigWatch::changed(bool queues) {
  queues_changed_ = queues_changed_ || queues;
  if (!awaited_.empty()) return;
  telling_ =
      clock_.after(absl::ZeroDuration(), [this] { on_change_(std::exchange(queues_changed_, false)); });
}

void ConfigWatch::answered(ObjectKind kind) {
  if (awaited_.erase(kind) == 0 || !awaited_.empty()) return;
  probe_.reset();
  changed(false);
}

// The kinds are optional, so a failing discovery must not hold up the start. One that is known to be served
// does, since its objects may forbid what the file allows.
void ConfigWatch::probe_later(int successes) {
  if (successes == 2) {
    std::erase_if(awaited_, [&](ObjectKind kind) { return !reflectors_.contains(kind); });
    LOG(WARNING) << (awaited_.empty() ? "Starting without" : "Waiting for")
                 << " muster's own objects, which have not been listed yet";
    return changed(false);
  }
  probe_ = clock_.after(kProbePeriod, [this, successes] {
    probe_ = transport_.send({.path = "/api/v1/nodes?limit=1", .timeout = kProbePeriod},
                             [this, successes](const absl::StatusOr<kube::Response>& reply) {
                               probe_later(reply.ok() && reply->ok() ? successes + 1 : 0);
                             });
  });
}

}  // namespace muster
