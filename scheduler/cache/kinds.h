// The kinds to list and watch, each with the decoder that turns its objects into Changes.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/str_cat.h>

#include "framework/change.h"
#include "scheduler/kube/reflector.h"

namespace muster::cache {

// Makes what was read of a malformed object safe to use. If that cannot be, it counts as absent.
inline bool salvage(PodInfo& pod, const absl::Status& error) {
  pod.invalid = absl::StrCat("muster cannot read this pod: ", error.message());
  pod.membership = nullptr;  // Resolving it would overwrite the message.
  return !pod.ref.uid.empty();
}
bool salvage(auto& /*info*/, const absl::Status& /*error*/) { return false; }

template <class Wire, class Info>
class Informer final : public kube::Reflector::Listener {
 public:
  Informer(std::string path, Info (*decode)(const Wire&), const std::function<void(Change)>& on_change,
           std::function<void()> on_answer)
      : path_(std::move(path)), decode_(decode), on_change_(on_change), on_answer_(std::move(on_answer)) {}

  void begin_list() override { staged_.clear(); }
  void stage(const kube::Source& object) override {
    auto [info, usable] = read(object);
    if (!usable) return;
    // Replicas are listed side by side, and the Cluster would give them one shape in any case.
    if constexpr (std::same_as<Info, PodInfo>) {
      if (!staged_.empty() && *staged_.back().shape == *info.shape) info.shape = staged_.back().shape;
    }
    staged_.push_back(std::move(info));
  }
  void replace() override {
    on_change_(Replace<Info>{std::exchange(staged_, {})});
    on_answer_();
  }
  void upsert(const kube::Source& object) override {
    auto [info, usable] = read(object);
    on_change_(usable ? Change(Set<Info>{std::move(info)}) : Change(Remove<Info>{std::move(info)}));
  }
  void remove(const kube::Source& object) override { on_change_(Remove<Info>{read(object).first}); }
  void unavailable() override { on_answer_(); }

 private:
  // The value, and whether it can stand for the object.
  std::pair<Info, bool> read(const kube::Source& object) const {
    Wire wire;
    const absl::Status status = kube::read_into(object, wire);
    if (status.ok()) return {decode_(wire), true};
    kube::log_undecodable(path_, object, status);
    wire.metadata = kube::metadata_of(object);
    Info info = decode_(wire);
    const bool usable = salvage(info, status);
    return {std::move(info), usable};
  }

  std::string path_;
  Info (*decode_)(const Wire&);
  const std::function<void(Change)>& on_change_;
  std::function<void()> on_answer_;
  std::vector<Info> staged_;
};

using MakeListener = std::function<std::unique_ptr<kube::Reflector::Listener>(
    const std::function<void(Change)>& on_change, std::function<void()> on_answer)>;

struct Kinds {
  // A kind that may be absent or forbidden. It then gets no Replace until it can be read.
  template <class Wire, class Info>
  void watch(const char* path, Info (*decode)(const Wire&)) {
    all.emplace_back(
        kube::Collection{.path = path, .optional = true}, [=](const auto& on_change, auto on_answer) {
          return std::make_unique<Informer<Wire, Info>>(path, decode, on_change, std::move(on_answer));
        });
  }
  // A kind without which nothing is scheduled. These are also the ones with enough objects for protobuf to
  // pay.
  void require(const char* path, auto decode) {
    watch(path, decode);
    all.back().first.optional = false;
    all.back().first.takes_protobuf = true;
  }

  std::vector<std::pair<kube::Collection, MakeListener>> all;
};

}  // namespace muster::cache
