#include "scheduler/simulate/files.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <iterator>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <nlohmann/json.hpp>

#include "config/messages.h"
#include "scheduler/simulate/snapshot.h"
#include "scheduler/simulate/tree.h"

namespace muster::simulate {
namespace {

// yaml-cpp keeps its place in an int.
constexpr size_t kMaxYamlManifestBytes = size_t{2000} << 20;
constexpr size_t kMaxManifestAliasBytes = size_t{256} << 20;

// Reads through a position that its owner can see, since the JSON parser tells no event's place.
struct SharedCursor {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  reference operator*() const { return **at; }
  SharedCursor& operator++() {
    ++*at;
    return *this;
  }
  bool operator==(const SharedCursor& other) const { return *at == *other.at; }

  const char** at;
};

// Gives JSON the trees that parse_yaml() would, many times faster. Documents may follow one another.
class JsonTrees final : public nlohmann::json::json_sax_t {
 public:
  JsonTrees(const File& file, const YamlOptions& options)
      : file_(file), options_(options), at_(file.text.data()), counted_(at_), end_(at_ + file.text.size()) {}

  absl::StatusOr<std::vector<YamlEntry>> parse() && {
    while (skip_to_document()) {
      if (!nlohmann::json::sax_parse(SharedCursor{&at_}, SharedCursor{&end_}, this,
                                     nlohmann::json::input_format_t::json, /*strict=*/false)) {
        return error_;
      }
    }
    return std::move(documents_);
  }

  bool null() override { return add({}, place()); }
  bool boolean(bool value) override { return scalar(value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override { return scalar(absl::StrCat(value)); }
  bool number_unsigned(number_unsigned_t value) override { return scalar(absl::StrCat(value)); }
  bool number_float(number_float_t, const string_t& text) override { return scalar(text); }
  bool string(string_t& text) override { return scalar(text, true); }
  bool binary(binary_t&) override { return refuse(line(), "invalid JSON"); }
  bool start_object(size_t) override { return open(YamlNode::Type::kMap); }
  bool start_array(size_t) override { return open(YamlNode::Type::kList); }
  bool end_array() override { return close(); }
  bool key(string_t& text) override {
    key_ = {.key = text, .line = line()};
    return true;
  }

  bool end_object() override {
    std::vector<std::pair<std::string_view, int>> keys;
    for (const YamlEntry& entry : open_.back().node.entries) keys.emplace_back(entry.key, entry.line);
    std::ranges::sort(keys);
    const auto first = std::ranges::adjacent_find(keys, {}, [](const auto& key) { return key.first; });
    if (first == keys.end()) return close();
    return refuse(first[1].second, absl::StrCat(printable(first->first),
                                                ": duplicate key, first given on line ", first->second));
  }

  // The library's own message quotes the text, which may be a secret.
  bool parse_error(size_t, const std::string&, const nlohmann::json::exception& error) override {
    std::string_view what = error.what();
    if (const size_t dash = what.find(" - "); dash != std::string_view::npos) what.remove_prefix(dash + 3);
    return refuse(line(),
                  absl::StrCat("invalid JSON: ", printable(what.substr(0, what.find("; last read")))));
  }

 private:
  struct Open {
    YamlEntry place;
    YamlNode node;
  };

  bool skip_to_document() {
    std::string_view rest(at_, end_);
    for (size_t before = 0; before != rest.size();) {
      before = rest.size();
      rest = absl::StripPrefix(absl::StripLeadingAsciiWhitespace(rest), "---");
    }
    at_ = end_ - rest.size();
    return !rest.empty();
  }

  int line() {
    line_ += static_cast<int>(std::count(std::exchange(counted_, at_), at_, '\n'));
    return line_;
  }

  // Where the value that has just begun belongs.
  YamlEntry place() {
    const bool in_map = !open_.empty() && open_.back().node.type == YamlNode::Type::kMap;
    return in_map ? std::exchange(key_, {}) : YamlEntry{.line = line()};
  }

  bool refuse(int at_line, std::string_view problem) {
    error_ = located_error(file_.name, at_line, "", problem);
    return false;
  }

  bool scalar(std::string text, bool quoted = false) {
    return add({.type = YamlNode::Type::kScalar, .text = std::move(text), .quoted = quoted}, place());
  }

  bool open(YamlNode::Type type) {
    if (open_.size() == kMaxYamlDepth)
      return refuse(line(), absl::StrCat("nested past the limit of ", kMaxYamlDepth, " levels"));
    open_.push_back({place(), {.type = type}});
    return true;
  }

  bool close() {
    Open done = std::move(open_.back());
    open_.pop_back();
    return add(std::move(done.node), std::move(done.place));
  }

  bool add(YamlNode node, YamlEntry entry) {
    entry.node = std::make_shared<YamlNode>(std::move(node));
    const bool is_item = open_.size() == 2 && open_.back().place.key == "items" && entry.key.empty();
    if (is_item && options_.take_item(entry)) return true;
    (open_.empty() ? documents_ : open_.back().node.entries).push_back(std::move(entry));
    return true;
  }

  const File& file_;
  const YamlOptions& options_;
  const char* at_;
  const char* counted_;  // line_ is the line here.
  const char* end_;
  int line_ = 1;
  YamlEntry key_;
  std::vector<Open> open_;
  std::vector<YamlEntry> documents_;
  absl::Status error_;
};

// YAML's flow style opens with the same brackets, but leaves its keys bare.
bool looks_like_json(std::string_view text) {
  const size_t first = text.find_first_not_of("[{ \t\r\n");
  return first != std::string_view::npos && text[first] == '"' && text.substr(0, first).contains('{');
}

bool is_snapshot(const YamlEntry& document) {
  return text_of(document, "kind") == kSnapshotKind &&
         text_of(document, "apiVersion").starts_with("muster.scheduler/");
}

absl::Status check_snapshot_version(const File& file, const YamlEntry& snapshot) {
  const std::string_view version = text_of(snapshot, "apiVersion");
  if (version == kSnapshotVersion) return absl::OkStatus();
  return located_error(file.name, member(snapshot, "apiVersion").line, "apiVersion",
                       absl::StrCat("this muster reads snapshots of ", kSnapshotVersion, ", not ",
                                    in_quotes(version), "; use the muster that took it, or a later one"));
}

absl::Status visit_objects(const YamlEntry& entry, VisitObject visit) {
  if (!is_set(entry)) return absl::OkStatus();
  std::string_view kind = is_snapshot(entry) ? "List" : text_of(entry, "kind");
  const bool is_bare_list = entry.node->type == YamlNode::Type::kList;
  const YamlEntry& items = is_bare_list ? entry : member(entry, "items");
  const bool holds_items = is_set(items) ? items.node->type == YamlNode::Type::kList : items.node != nullptr;
  constexpr std::string_view kList = "List";
  if (!holds_items || !(kind.empty() || absl::EndsWithIgnoreCase(kind, kList))) return visit(entry);
  if (!kind.empty()) kind.remove_suffix(kList.size());
  for (YamlEntry item : items.node->entries) {
    if (is_set(item) && !kind.empty()) {
      item = with_default(with_default(item, {"kind"}, kind), {"apiVersion"}, text_of(entry, "apiVersion"));
    }
    if (absl::Status status = visit_objects(item, visit); !status.ok()) return status;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<File> load_file(const std::string& path, size_t max_bytes) {
  const bool piped = path == "-";
  File file{.name = piped ? "<stdin>" : path};
  const auto failure = [&] {
    return absl::ErrnoToStatus(errno, absl::StrCat(file.name, ": cannot read the file"));
  };
  const auto too_large = [&] {
    return located_error(file.name, 1, "",
                         absl::StrCat("the file is larger than the limit of ", max_bytes >> 20, " MiB"));
  };
  std::error_code no_size;
  size_t known_size = std::filesystem::file_size(path, no_size);
  if (piped || no_size) known_size = 0;
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  const auto close = [](FILE* opened) { std::fclose(opened); };
  const std::unique_ptr<FILE, decltype(close)> opened(piped ? nullptr : std::fopen(path.c_str(), "re"));
  FILE* const stream = piped ? stdin : opened.get();
  if (stream == nullptr) return failure();
  std::array<char, 1 << 16> block{};
  while (std::feof(stream) == 0) {
    const size_t size = std::fread(block.data(), 1, block.size(), stream);
    if (std::ferror(stream) != 0) return failure();
    if (file.text.empty()) {
      if (!looks_like_json(absl::StripPrefix({block.data(), size}, kByteOrderMark)))
        max_bytes = std::min(max_bytes, kMaxYamlManifestBytes);
      if (known_size > max_bytes) return too_large();
      file.text.reserve(known_size);
    }
    if (file.text.size() + size > max_bytes) return too_large();
    file.text.append(block.data(), size);
  }
  if (file.text.starts_with(kByteOrderMark)) file.text.erase(0, kByteOrderMark.size());
  return file;
}

absl::Status for_each_object(const File& file, VisitObject visit, VisitObject visit_snapshot) {
  absl::Status status;
  // An item with no kind has to wait for its list's, which may come last.
  const auto take_item = [&](const YamlEntry& item) {
    if (text_of(item, "kind").empty() || text_of(item, "apiVersion").empty()) return false;
    if (status.ok()) status = visit_objects(item, visit);
    return true;
  };
  const YamlOptions options{kMaxYamlManifestBytes, kMaxManifestAliasBytes, take_item};
  const absl::StatusOr<std::vector<YamlEntry>> documents = looks_like_json(file.text)
                                                               ? JsonTrees(file, options).parse()
                                                               : parse_yaml(file.text, file.name, options);
  if (!documents.ok()) return documents.status();
  for (const YamlEntry& document : *documents) {
    if (is_snapshot(document)) {
      // This explains any error that its items gave.
      if (absl::Status known = check_snapshot_version(file, document); !known.ok()) return known;
      if (status.ok()) status = visit_snapshot(document);
    }
    if (status.ok()) status = visit_objects(document, visit);
  }
  return status;
}

}  // namespace muster::simulate
