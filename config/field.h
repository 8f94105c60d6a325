// Typed reading of a YAML file, with errors that name the file, the line and the field.
//
// A getter that meets a wrong value records the error in its YamlFile and returns an empty result. So
// a reader runs from top to bottom with no checks, and looks at YamlFile::status() once, at the end.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>
#include <absl/time/time.h>

#include "config/yaml_tree.h"

namespace muster {

class Field;

// Must outlive its Fields, and the text that they return.
class YamlFile {
 public:
  YamlFile(std::string_view text, std::string_view name);
  YamlFile(std::vector<YamlEntry> documents, std::string_view name)
      : name_(name), documents_(std::move(documents)) {}
  YamlFile(const YamlFile&) = delete;
  YamlFile& operator=(const YamlFile&) = delete;

  // None if the text is not valid YAML.
  std::vector<Field> documents();
  // The first error, in parsing or in any Field.
  const absl::Status& status() const { return status_; }
  // What Field::note has recorded, each in the form of an error.
  const std::vector<std::string>& notices() const { return notices_; }

 private:
  friend class Field;

  std::string name_;
  std::vector<YamlEntry> documents_;
  absl::Status status_;
  std::vector<std::string> notices_;
};

// A place in a file, which may hold nothing. As in Kubernetes, a null is the same as an absent field.
class Field {
 public:
  bool is_set() const { return node_ != nullptr && node_->type != YamlNode::Type::kNull; }
  std::string_view key() const { return key_; }
  // For an absent field, its parent's.
  int line() const { return line_; }

  // Maps and lists. One that is not set reads as empty.
  Field operator[](std::string_view key) const;
  std::vector<Field> entries() const;
  std::vector<Field> items() const;
  // The same place with nothing in it, from which a reader gives its defaults.
  Field absent() const { return {file_, nullptr, key_, path_, line_}; }
  // Refuses any other key.
  void allow_only(std::span<const std::string_view> keys) const;
  void allow_only(std::initializer_list<std::string_view> keys) const { allow_only(std::span(keys)); }

  // Scalars, quoted or not. Null if the field is not set, or is wrong.
  std::optional<std::string_view> text() const;
  std::optional<bool> boolean() const;
  std::optional<double> number() const;  // Finite.
  std::optional<int> integer(int min, int max) const;
  std::optional<absl::Duration> duration() const;           // Finite, and 0 or more. A day is 24 hours.
  std::optional<absl::Duration> duration_or_never() const;  // Null for `never` too.
  // `noun` says in an error what the names are, such as `strategy`.
  std::optional<std::string_view> one_of(std::string_view noun,
                                         std::span<const std::string_view> names) const;

  // Fails unless the field is set.
  Field required() const;
  void fail(std::string_view problem) const;
  // Records a remark that does not refuse the file.
  void note(std::string_view remark) const;
  // Fails with `must be <expected>, not <the value>`.
  void fail_expecting(std::string_view expected) const;

 private:
  friend class YamlFile;

  Field(YamlFile* file, const YamlNode* node, std::string_view key, std::string path, int line)
      : file_(file), node_(node), key_(key), path_(std::move(path)), line_(line) {}

  // Whether the field is set to a `type`. Fails if it is set to another.
  bool holds(YamlNode::Type type, std::string_view expected) const;
  Field child(const YamlEntry& entry) const;
  std::optional<absl::Duration> read_duration(std::string_view expected) const;
  std::optional<double> read_number(std::string_view expected) const;

  YamlFile* file_;
  const YamlNode* node_;  // Null if absent.
  std::string_view key_;
  std::string path_;
  int line_;
};

}  // namespace muster
