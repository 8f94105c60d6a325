#include "scheduler/simulate/tree.h"

#include <algorithm>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "config/messages.h"
#include "framework/quantity.h"
#include "scheduler/kube/json.h"

namespace muster::simulate {
namespace {

using Type = YamlNode::Type;

kube::Json json_of(const YamlNode& node) {
  kube::Json json;
  if (node.type == Type::kMap) {
    json = kube::Json::Object();
    for (const YamlEntry& entry : node.entries) json[entry.key] = json_of(*entry.node);
  } else if (node.type == Type::kList) {
    json = kube::Json::Array();
    for (const YamlEntry& entry : node.entries) json.push_back(json_of(*entry.node));
  } else if (node.type == Type::kScalar) {
    json = node.quoted ? kube::Json(node.text) : kube::Json::parse(node.text).value_or(node.text);
  }
  return json;
}

class TreeSource final : public kube::Source {
 public:
  struct Reading {
    std::string_view file_name;
    absl::Status first_error;
  };

  TreeSource(const YamlEntry& entry, Reading& reading, const TreeSource* parent = nullptr)
      : entry_(entry), node_(*entry.node), reading_(reading), parent_(parent) {}

  absl::Status read(std::string& text) const override {
    text = node_.text;
    return expect(is_scalar(), "text");
  }
  absl::Status read(int64_t& number) const override {
    return expect(is_scalar() && absl::SimpleAtoi(node_.text, &number), "a whole number");
  }
  absl::Status read(double& number) const override {
    return expect(is_scalar() && absl::SimpleAtod(node_.text, &number), "a number");
  }
  absl::Status read(bool& flag) const override {
    return expect(is_scalar() && absl::SimpleAtob(node_.text, &flag), "true or false");
  }
  absl::Status read(absl::Time& time) const override {
    if (!is_set(entry_)) return absl::OkStatus();
    const bool parsed = absl::ParseTime(absl::RFC3339_full, node_.text, &time, nullptr);
    return expect(parsed && time > absl::InfinitePast() && time < absl::InfiniteFuture(),
                  "a time such as 2025-01-31T09:00:00Z");
  }
  absl::Status read(kube::QuantityText& quantity) const override {
    quantity.text = is_set(entry_) ? node_.text : "0";
    const std::optional<Quantity> parsed = Quantity::parse(quantity.text);
    return expect(parsed && *parsed >= Quantity(), "a quantity of 0 or more, such as 500m or 8Gi");
  }
  absl::Status read(kube::Json& json) const override {
    json = json_of(node_);
    return absl::OkStatus();
  }

  absl::Status field(std::string_view name, int, Visitor visit) const override {
    if (node_.type != Type::kMap) return expect(false, "a map");
    const YamlEntry& found = member(entry_, name);
    return is_set(found) ? descend(found, visit) : absl::OkStatus();
  }
  absl::Status inlined(int, Visitor visit) const override { return visit(*this); }
  absl::Status elements(Visitor visit) const override { return each(Type::kList, "a list", visit); }
  absl::Status entries(EntryVisitor visit) const override {
    return each(Type::kMap, "a map", [&](const Source& value) {
      return visit(static_cast<const TreeSource&>(value).entry_.key, value);
    });
  }

  // Gives the first error its place, which is the innermost one that it passes.
  absl::Status locate(absl::Status status) const {
    if (!status.ok() && reading_.first_error.ok()) {
      reading_.first_error = located_error(reading_.file_name, entry_.line, path(), status.message());
    }
    return status;
  }

 private:
  bool is_scalar() const { return node_.type == Type::kScalar; }

  // A null leaves the default, as it does in Kubernetes' own decoder.
  absl::Status expect(bool found, std::string_view what) const {
    if (found || !is_set(entry_)) return absl::OkStatus();
    const std::string value = is_scalar()                ? in_quotes(node_.text)
                              : node_.type == Type::kMap ? "a map"
                                                         : "a list";
    return absl::InvalidArgumentError(absl::StrCat("must be ", what, ", not ", value));
  }

  absl::Status descend(const YamlEntry& entry, Visitor visit) const {
    const TreeSource child(entry, reading_, this);
    return child.locate(visit(child));
  }

  absl::Status each(Type type, std::string_view what, Visitor visit) const {
    if (node_.type != type) return expect(false, what);
    for (const YamlEntry& entry : node_.entries) {
      if (absl::Status status = descend(entry, visit); !status.ok()) return status;
    }
    return absl::OkStatus();
  }

  std::string path() const {
    if (parent_ == nullptr) return "";
    if (parent_->node_.type == Type::kMap) return path_to(parent_->path(), entry_.key);
    return absl::StrCat(parent_->path(), "[", &entry_ - parent_->node_.entries.data(), "]");
  }

  const YamlEntry& entry_;
  const YamlNode& node_;
  Reading& reading_;
  const TreeSource* parent_;
};

// A value of the wrong type is left for its reader to refuse.
YamlEntry filled(YamlEntry entry, std::span<const std::string_view> path, std::string_view text) {
  const Type wanted = path.empty() ? Type::kScalar : Type::kMap;
  YamlNode node = is_set(entry) ? *entry.node : YamlNode{.type = wanted};
  if (node.type != wanted || !node.text.empty()) return entry;
  if (path.empty()) {
    node.text = text;
  } else {
    auto child = std::ranges::find(node.entries, path.front(), &YamlEntry::key);
    if (child == node.entries.end())
      child = node.entries.insert(child, {std::string(path.front()), entry.line});
    *child = filled(*child, path.subspan(1), text);
  }
  entry.node = std::make_shared<YamlNode>(std::move(node));
  return entry;
}

}  // namespace

const YamlEntry& member(const YamlEntry& map, std::string_view key) {
  static const YamlEntry kAbsent;
  if (!map.node) return kAbsent;
  for (const YamlEntry& entry : map.node->entries) {
    if (entry.key == key) return entry;
  }
  return kAbsent;
}

std::string_view text_of(const YamlEntry& map, std::string_view key) {
  const YamlEntry& entry = member(map, key);
  return entry.node ? entry.node->text : std::string_view();
}

std::span<const YamlEntry> entries_of(const YamlEntry& map, std::string_view key) {
  const YamlEntry& entry = member(map, key);
  return entry.node ? entry.node->entries : std::span<const YamlEntry>();
}

YamlEntry with_default(const YamlEntry& map, std::initializer_list<std::string_view> path,
                       std::string_view text) {
  return filled(map, path, text);
}

absl::Status read_tree(std::string_view file_name, const YamlEntry& object, kube::Source::Visitor visit) {
  TreeSource::Reading reading{file_name};
  const TreeSource root(object, reading);
  root.locate(visit(root)).IgnoreError();
  return reading.first_error;
}

}  // namespace muster::simulate
