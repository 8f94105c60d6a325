// The three things that can happen to objects of any kind.
#pragma once

#include <variant>
#include <vector>

namespace muster {

// The object was created or changed.
template <typename Info>
struct Set {
  Info info;
};

// The object is gone. This carries its last known state.
template <typename Info>
struct Remove {
  Info info;
};

// These are all objects of the kind, and any other is gone. A kind that never gets one is unreadable.
template <typename Info>
struct Replace {
  std::vector<Info> all;
};

template <typename Info>
Replace<Info> listing(const auto& infos) {
  Replace<Info> list;
  for (const Info& info : infos) list.all.push_back(info);
  return list;
}

template <typename... Infos>
using ChangeOf = std::variant<Set<Infos>..., Remove<Infos>..., Replace<Infos>...>;

}  // namespace muster
