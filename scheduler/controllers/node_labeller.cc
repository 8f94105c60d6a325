#include "scheduler/controllers/node_labeller.h"

#include <absl/log/log.h>
#include <absl/strings/strip.h>

namespace muster {

NodeLabeller::NodeLabeller(kube::Transport& api, kube::Clock& clock, std::function<bool()> may_write)
    : api_(api),
      may_write_(std::move(may_write)),
      watch_(api, clock, {.path = "/api/v1/nodes"},
             {.replace =
                  [this](std::vector<LabelledNode> all) {
                    nodes_.clear();
                    for (LabelledNode& node : all)
                      nodes_[Name(node.metadata.name)] = std::move(node.metadata.labels);
                  },
              .upsert =
                  [this](LabelledNode node) {
                    nodes_[Name(node.metadata.name)] = std::move(node.metadata.labels);
                  },
              .remove = [this](const kube::ObjectMeta& node) { nodes_.erase(Name(node.name)); }}) {}

void NodeLabeller::want(NodeLabels labels, const std::set<std::string>& policies) {
  wanted_ = std::move(labels);
  policies_.insert_range(policies);
  if (!patching_) patch_next();
}

bool NodeLabeller::owns(const std::string& key, const std::string& value) const {
  std::string_view rest = key;
  if (!absl::ConsumePrefix(&rest, kTelemetryLabelPrefix))
    return value == kViolating && policies_.contains(key);
  return policies_.contains(rest.substr(0, rest.find('/')));
}

kube::Json::Object NodeLabeller::changes_for(const Name& node, const kube::StringMap& labels) const {
  kube::Json::Object changes;
  if (const auto wanted = wanted_.find(node); wanted != wanted_.end())
    changes.insert(wanted->second.begin(), wanted->second.end());
  for (const auto& [key, value] : labels) {
    const auto wanted = changes.find(key);
    if (wanted == changes.end()) {
      if (owns(key, value)) changes[key] = nullptr;
    } else if (wanted->second.as_string() == value || !owns(key, value)) {
      changes.erase(wanted);
    }
  }
  return changes;
}

// A pass goes on where the last stopped, so a node that always fails holds up no other.
void NodeLabeller::patch_next() {
  for (auto node = nodes_.upper_bound(last_patched_); node != nodes_.end() && may_write_(); ++node) {
    kube::Json::Object changes = changes_for(node->first, node->second);
    if (changes.empty()) continue;
    kube::Json patch;
    patch["metadata"]["labels"] = std::move(changes);
    last_patched_ = node->first;
    patching_ = api_.send({.method = "PATCH",
                           .path = "/api/v1/nodes/" + kube::url_escape(node->first.text()),
                           .content_type = kube::kMergePatch,
                           .body = patch.dump()},
                          [this](const absl::StatusOr<kube::Response>& result) {
                            patching_.reset();
                            if (result.ok() && (result->ok() || result->status == 404)) return patch_next();
                            LOG_EVERY_N_SEC(WARNING, 60)
                                << "Cannot label node " << last_patched_ << ": " << kube::describe(result);
                          });
    return;
  }
  last_patched_ = Name();
}

}  // namespace muster
