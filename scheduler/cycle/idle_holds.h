// Meters how long each namespace has held room for gangs that then did not start. Otherwise a user could hold
// room for ever, by giving a waiting gang a new name each day.
#pragma once

#include <algorithm>
#include <map>

#include <absl/time/time.h>

#include "framework/name.h"

namespace muster {

class IdleHolds {
 public:
  // What a namespace may waste, how long it then holds nothing, and how long waste is remembered.
  static constexpr absl::Duration kAllowance = absl::Hours(24);

  void charge(const Name& ns, absl::Duration held, absl::Time now) {
    std::erase_if(accounts_, [&](const auto& entry) { return entry.second.charged_at + kAllowance <= now; });
    Account& account = accounts_[ns];
    account.wasted += held;
    account.charged_at = now;
  }

  absl::Time holds_from(const Name& ns) const {
    const auto found = accounts_.find(ns);
    const bool spent = found != accounts_.end() && found->second.wasted >= kAllowance;
    return spent ? found->second.charged_at + kAllowance : absl::InfinitePast();
  }

 private:
  struct Account {
    absl::Duration wasted;
    absl::Time charged_at;
  };

  std::map<Name, Account> accounts_;
};

}  // namespace muster
