// Labels, and the selectors that match them.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "framework/name.h"

namespace muster {

// Sorted by key.
class Labels {
 public:
  using Entry = std::pair<Name, Name>;

  Labels() = default;
  Labels(std::initializer_list<std::pair<std::string_view, std::string_view>> entries);

  // Null if the key is absent. A value may be empty.
  const Name* find(const Name& key) const {
    for (const Entry& entry : entries_) {
      if (entry.first == key) return &entry.second;
    }
    return nullptr;
  }
  // Empty if the key is absent.
  Name value(const Name& key) const;
  void set(const Name& key, Name value);
  bool includes(const Labels& other) const;

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  bool empty() const { return entries_.empty(); }

  bool operator==(const Labels&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Labels& labels) {
    return Hash::combine(std::move(hash), labels.entries_);
  }

 private:
  std::vector<Entry> entries_;
};

struct Requirement {
  enum class Operator { kIn, kNotIn, kExists, kDoesNotExist, kGt, kLt };

  Name key;
  Operator op = Operator::kIn;
  std::vector<Name> values;

  // From the API's spelling, such as `NotIn`.
  static std::optional<Operator> parse_operator(std::string_view text);
  // `value` is the label's value, or null if the label is absent.
  bool accepts(const Name* value) const;

  bool operator==(const Requirement&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Requirement& r) {
    return Hash::combine(std::move(hash), r.key, r.op, r.values);
  }
};

// Matches labels that meet every requirement, so an empty selector matches all. A `matchLabels`
// entry is a requirement `In` one value.
struct Selector {
  std::vector<Requirement> requirements;

  bool matches(const Labels& labels) const;

  bool operator==(const Selector&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Selector& selector) {
    return Hash::combine(std::move(hash), selector.requirements);
  }
};

// One of a node selector's alternatives. Unlike a Selector, an empty term matches nothing.
struct NodeTerm {
  Selector labels;
  std::vector<Requirement> name;  // `matchFields`, which can only read `metadata.name`.

  bool matches(const Name& node_name, const Labels& node_labels) const;

  bool operator==(const NodeTerm&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const NodeTerm& term) {
    return Hash::combine(std::move(hash), term.labels, term.name);
  }
};

// Matches a node that any term matches.
struct NodeSelector {
  std::vector<NodeTerm> terms;

  bool matches(const Name& node_name, const Labels& node_labels) const;

  bool operator==(const NodeSelector&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const NodeSelector& selector) {
    return Hash::combine(std::move(hash), selector.terms);
  }
};

}  // namespace muster
