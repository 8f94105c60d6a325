// Learns which parts of an API object a decoder reads, by standing between the two.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include <absl/functional/overload.h>

#include "scheduler/kube/json.h"
#include "scheduler/kube/wire.h"

namespace muster::simulate {

// Passes each read on to another Source, and copies what was read into `kept`.
class Recorder final : public kube::Source {
 public:
  // May be called again with the same `kept`, which then holds what either reader read.
  static absl::Status record(const kube::Source& from, kube::Json& kept, bool& failed, Visitor read) {
    absl::Status status = read(Recorder(from, kept, failed));
    failed |= !status.ok();
    // That the value is there, and its type, may be all that the reader learned.
    if (kept.is_null()) kept = blank(from);
    return status;
  }

  absl::Status read(std::string& text) const override { return copy(text); }
  absl::Status read(int64_t& number) const override { return copy(number); }
  absl::Status read(double& number) const override { return copy(number); }
  absl::Status read(bool& flag) const override { return copy(flag); }
  absl::Status read(absl::Time& time) const override { return copy(time); }
  absl::Status read(kube::QuantityText& quantity) const override { return copy(quantity); }
  absl::Status read(kube::Json& json) const override { return copy(json); }

  absl::Status field(std::string_view name, int number, Visitor visit) const override {
    return from_.field(name, number,
                       [&](const Source& value) { return record(value, kept_[name], failed_, visit); });
  }
  absl::Status inlined(int, Visitor visit) const override { return visit(*this); }
  absl::Status elements(Visitor visit) const override {
    kube::Json::Array items = kept_.items();
    size_t next = 0;
    absl::Status status = from_.elements([&](const Source& item) {
      if (next == items.size()) items.emplace_back();
      return record(item, items[next++], failed_, visit);
    });
    if (!items.empty()) kept_ = std::move(items);
    return status;
  }
  absl::Status entries(EntryVisitor visit) const override {
    return from_.entries([&](const std::string& key, const Source& value) {
      return record(value, kept_[key], failed_, [&](const Source& entry) { return visit(key, entry); });
    });
  }

 private:
  Recorder(const kube::Source& from, kube::Json& kept, bool& failed)
      : from_(from), kept_(kept), failed_(failed) {}

  absl::Status copy(auto& value) const {
    const absl::Status status = from_.read(value);
    return status.ok() ? from_.read(kept_) : status;
  }

  // A number keeps its value, or one that is malformed would no longer be.
  static kube::Json blank(const kube::Source& from) {
    return std::visit(
        absl::Overload{[](const std::string&) { return kube::Json(""); },
                       [](const kube::Json::Array&) { return kube::Json(kube::Json::Array()); },
                       [](const kube::Json::Object&) { return kube::Json(kube::Json::Object()); },
                       [](auto scalar) { return kube::Json(scalar); }},
        kube::decode<kube::Json>(from).value_or(nullptr).value());
  }

  const kube::Source& from_;
  kube::Json& kept_;
  bool& failed_;
};

}  // namespace muster::simulate
