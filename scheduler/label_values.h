// The values that one label of a metric has been given, which users choose and so must be bounded.
#pragma once

#include <algorithm>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>

#include "framework/name.h"

namespace muster {

// No name that begins with a parenthesis is shown, so these two stand for no real one.
inline const Name kOtherValue{"(other)"};
inline const Name kNoValue{"(none)"};

class LabelValues {
 public:
  // The name itself, if it has been admitted before or fewer than `most` have.
  Name admit(const Name& name, size_t most) {
    if (name.empty()) return kNoValue;
    if (admitted_.contains(name)) return name;
    if (admitted_.size() >= most || !can_show(name.text())) return kOtherValue;
    admitted_.insert(name);
    return name;
  }
  // Takes up a value that admit() once gave.
  void keep(const Name& value) {
    if (can_show(value.text())) admitted_.insert(value);
  }
  void forget(const Name& value) { admitted_.erase(value); }

 private:
  // One byte that is not UTF-8 would make Prometheus refuse the whole scrape.
  static bool can_show(std::string_view text) {
    constexpr size_t kLongestName = 253;
    return text.size() <= kLongestName && !text.starts_with('(') &&
           std::ranges::all_of(text, absl::ascii_isprint);
  }

  absl::flat_hash_set<Name> admitted_;
};

}  // namespace muster
