#include "config/yaml_tree.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <span>
#include <sstream>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include "config/messages.h"

namespace muster {
namespace {

using Type = YamlNode::Type;

constexpr std::string_view kUnquotedTag = "?";

// Thrown through yaml-cpp's parser, which has no other way to be stopped.
struct Refusal {
  int line;
  std::string path;
  std::string problem;
};

// A finished node, and how large it is with its aliases written out.
struct Measured {
  std::shared_ptr<const YamlNode> node;
  size_t bytes = 1;
  size_t depth = 0;
};

struct Key {
  std::string text;
  int line = 1;
  bool merges = false;
};

// A list or map whose end has not been read yet.
struct Collection {
  YamlNode node;
  int line = 1;
  YAML::anchor_t anchor = YAML::NullAnchor;
  size_t bytes = 1;
  size_t depth = 1;
  std::optional<Key> key;  // Read, and waiting for its value.
  std::map<std::string, int> key_lines;
  std::vector<YamlEntry> merged;
  size_t items = 0;  // Of a list, with those that were taken.
};

// yaml-cpp's own tree would keep duplicate keys, ignore merge keys and let an alias contain itself.
class TreeBuilder final : public YAML::EventHandler {
 public:
  explicit TreeBuilder(const YamlOptions& options) : options_(options) {}

  std::vector<YamlEntry> take_documents() { return std::move(documents_); }
  int last_line() const { return line_; }

  void OnDocumentStart(const YAML::Mark& mark) override {
    line_ = mark.line + 1;
    // At a stray comma, the parser yields empty documents forever without moving on.
    if (std::exchange(document_start_, mark.pos) == mark.pos) refuse("invalid YAML: unexpected character");
    anchors_.clear();
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    line_ = mark.line + 1;
    add({.node = std::make_shared<YamlNode>()}, line_, anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    begin_node(mark, tag);
    YamlNode scalar{.type = Type::kScalar, .text = text, .quoted = tag == "!"};
    add({.node = std::make_shared<YamlNode>(std::move(scalar)), .bytes = text.size() + 1}, line_, anchor,
        tag == kUnquotedTag && text == "<<");
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    line_ = mark.line + 1;
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) refuse("an alias cannot be inside the value that it names");
    alias_bytes_ += found->second.bytes;
    if (alias_bytes_ > options_.max_alias_bytes) {
      refuse(absl::StrCat("aliases expand past the limit of ", options_.max_alias_bytes >> 20, " MiB"));
    }
    check_depth(found->second.depth);
    add(found->second, line_, YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(Type::kList, mark, tag, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(Type::kMap, mark, tag, anchor);
  }
  void OnMapEnd() override { close(); }

 private:
  [[noreturn]] void refuse(std::string problem) const {
    std::string path;
    for (const Collection& parent : open_) {
      if (parent.key) path = path_to(path, parent.key->text);
      if (parent.node.type == Type::kList) absl::StrAppend(&path, "[", parent.items, "]");
    }
    throw Refusal{line_, std::move(path), std::move(problem)};
  }

  void check_depth(size_t added) const {
    if (open_.size() + added <= kMaxYamlDepth) return;
    throw Refusal{line_, "", absl::StrCat("nested past the limit of ", kMaxYamlDepth, " levels")};
  }

  void begin_node(const YAML::Mark& mark, std::string_view tag) {
    line_ = mark.line + 1;
    // Any other tag, such as `!include`, asks for a meaning that the bare text does not have.
    constexpr std::array<std::string_view, 8> kPlainTags = {kUnquotedTag, "!",    "str", "int",
                                                            "float",      "bool", "seq", "map"};
    if (!std::ranges::contains(kPlainTags, absl::StripPrefix(tag, "tag:yaml.org,2002:"))) {
      refuse(absl::StrCat("the YAML tag ", in_quotes(tag), " is not supported"));
    }
  }

  void open(Type type, const YAML::Mark& mark, std::string_view tag, YAML::anchor_t anchor) {
    begin_node(mark, tag);
    check_depth(1);
    open_.push_back({.node = {.type = type}, .line = line_, .anchor = anchor});
  }

  void close() {
    Collection done = std::move(open_.back());
    open_.pop_back();
    // A map's own keys win over merged ones, and an earlier merged map wins over a later one.
    for (YamlEntry& entry : done.merged) {
      if (done.key_lines.emplace(entry.key, entry.line).second) done.node.entries.push_back(std::move(entry));
    }
    add({std::make_shared<YamlNode>(std::move(done.node)), done.bytes, done.depth}, done.line, done.anchor);
  }

  void add(const Measured& value, int line, YAML::anchor_t anchor, bool is_merge_key = false) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = value;
    if (open_.empty()) {
      if (value.node->type != Type::kNull) documents_.push_back({.line = line, .node = value.node});
      return;
    }
    Collection& parent = open_.back();
    parent.bytes += value.bytes;
    parent.depth = std::max(parent.depth, value.depth + 1);
    if (parent.node.type == Type::kList) {
      add_item(parent, {.line = line, .node = value.node});
    } else if (!parent.key) {
      if (value.node->type != Type::kScalar) refuse("a key must be text, not null, a list or a map");
      add_key(parent, {value.node->text, line, is_merge_key});
    } else {
      add_value(parent, {parent.key->text, parent.key->line, value.node});
    }
  }

  void add_item(Collection& list, YamlEntry item) {
    ++list.items;
    const std::optional<Key>& key = open_.front().key;
    const bool offered = options_.take_item && open_.size() == 2 && key && key->text == "items";
    if (!offered || !options_.take_item(item)) list.node.entries.push_back(std::move(item));
  }

  void add_key(Collection& map, Key key) {
    const auto [first, is_new] = map.key_lines.emplace(key.text, key.line);
    map.key = std::move(key);
    if (is_new) return;
    refuse(absl::StrCat("duplicate key, first given on line ", first->second,
                        open_.size() == 1 ? "; is a \"---\" missing between two documents?" : ""));
  }

  void add_value(Collection& map, YamlEntry entry) {
    if (map.key->merges) {
      const bool is_list = entry.node->type == Type::kList;
      for (const YamlEntry& source :
           is_list ? std::span(entry.node->entries) : std::span<const YamlEntry>(&entry, 1)) {
        if (source.node->type != Type::kMap) {
          line_ = entry.line;
          refuse("a merge key takes a map or a list of maps");
        }
        map.merged.insert(map.merged.end(), source.node->entries.begin(), source.node->entries.end());
      }
    } else {
      map.node.entries.push_back(std::move(entry));
    }
    map.key.reset();
  }

  const YamlOptions& options_;
  std::vector<YamlEntry> documents_;
  std::vector<Collection> open_;
  std::map<YAML::anchor_t, Measured> anchors_;
  size_t alias_bytes_ = 0;
  int document_start_ = -1;
  int line_ = 1;
};

// What is hard to see in a line with a syntax error. The line itself may hold a secret, and is not shown.
std::string_view likely_cause(std::span<const std::string_view> lines_so_far) {
  const std::string_view line = lines_so_far.back();
  if (absl::StripSuffix(line, "\r").contains('\r')) return "; lines must end in LF or CRLF, not CR alone";
  if (line.contains('\t')) return "; the line has a tab, and YAML is indented with spaces";
  // After a colon it turns the key into plain text, and the parser fails only on a later line.
  if (std::ranges::any_of(lines_so_far, [](std::string_view text) { return text.contains("\u00A0"); })) {
    return "; this line or an earlier one has a no-break space";
  }
  if (std::ranges::any_of(lines_so_far, [](std::string_view text) {
        return absl::StripLeadingAsciiWhitespace(text).starts_with("//");
      })) {
    return "; this line or an earlier one starts with //, and a comment starts with #";
  }
  if (line.starts_with("```")) return "; remove the Markdown fence";
  return "";
}

}  // namespace

absl::StatusOr<std::vector<YamlEntry>> parse_yaml(std::string_view text, std::string_view file_name,
                                                  const YamlOptions& options) {
  if (text.size() > options.max_bytes) {
    return located_error(
        file_name, 1, "",
        absl::StrCat("the file is larger than the limit of ", options.max_bytes >> 20, " MiB"));
  }
  // yaml-cpp lets an unclosed quote swallow the rest of the file, but not a document marker. Text
  // with zero bytes is UTF-16 or UTF-32, in which these bytes would be no marker.
  std::istringstream stream(absl::StrCat(text, text.contains('\0') ? "" : "\n---\n"));
  TreeBuilder builder(options);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const Refusal& refusal) {
    return located_error(file_name, refusal.line, refusal.path, refusal.problem);
  } catch (const YAML::Exception& error) {
    if (error.msg == YAML::ErrorMsg::DOC_IN_SCALAR) {
      return located_error(file_name, builder.last_line(), "",
                           "invalid YAML: a quote on this line or a later one is never closed");
    }
    const std::vector<std::string_view> lines = absl::StrSplit(absl::StripSuffix(text, "\n"), '\n');
    const int line = std::clamp<int>(error.mark.line + 1, 1, std::ssize(lines));
    return located_error(
        file_name, line, "",
        absl::StrCat("invalid YAML: ", printable(error.msg), likely_cause(std::span(lines).first(line))));
  }
  return builder.take_documents();
}

}  // namespace muster
