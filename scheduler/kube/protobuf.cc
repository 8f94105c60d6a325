#include "scheduler/kube/protobuf.h"

#include <algorithm>
#include <array>
#include <span>

#include <absl/container/inlined_vector.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

namespace muster::kube {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

// One occurrence of a field.
struct WireField {
  uint32_t number;
  WireType type;
  uint64_t value;
  std::string_view bytes;
};
using WireFields = absl::InlinedVector<WireField, 16>;

bool take_varint(std::string_view& input, uint64_t& value) {
  value = 0;
  for (size_t i = 0; i < input.size() && i < 10; ++i) {
    const auto byte = static_cast<uint8_t>(input[i]);
    value |= uint64_t{byte & 0x7FU} << (7 * i);
    if (byte >= 0x80) continue;
    input.remove_prefix(i + 1);
    return true;
  }
  return false;
}

// In order of their numbers. False if the message is malformed.
bool split_message(std::string_view message, WireFields& fields) {
  while (!message.empty()) {
    uint64_t tag = 0;
    uint64_t value = 0;
    if (!take_varint(message, tag) || tag >> 3 == 0 || tag > UINT32_MAX) return false;
    const auto type = static_cast<WireType>(tag & 7);
    if (type == kVarint || type == kBytes ? !take_varint(message, value)
                                          : type != kFixed64 && type != kFixed32)
      return false;
    const uint64_t size = type == kBytes ? value : type == kFixed64 ? 8 : type == kFixed32 ? 4 : 0;
    if (size > message.size()) return false;
    fields.push_back({static_cast<uint32_t>(tag >> 3), type, value, message.substr(0, size)});
    message.remove_prefix(size);
  }
  if (!std::ranges::is_sorted(fields, {}, &WireField::number))
    std::ranges::stable_sort(fields, {}, &WireField::number);
  return true;
}

absl::Status not_protobuf_for(std::string_view what) {
  return absl::InvalidArgumentError(absl::StrCat("expected ", what, " in protobuf"));
}

// All occurrences of one field, of which the last counts unless it is read as a list or a map.
class ProtobufSource final : public Source {
 public:
  explicit ProtobufSource(std::span<const WireField> occurrences) : occurrences_(occurrences) {}
  // A message that has been split already.
  explicit ProtobufSource(WireFields fields) : fields_(std::move(fields)), split_(true) {}

  absl::Status read(std::string& text) const override {
    if (!is(kBytes)) return not_protobuf_for("a string");
    text = occurrences_.back().bytes;
    return absl::OkStatus();
  }
  absl::Status read(int64_t& number) const override {
    if (!is(kVarint)) return not_protobuf_for("an integer");
    number = static_cast<int64_t>(occurrences_.back().value);
    return absl::OkStatus();
  }
  absl::Status read(bool& flag) const override {
    if (!is(kVarint)) return not_protobuf_for("true or false");
    flag = occurrences_.back().value != 0;
    return absl::OkStatus();
  }
  absl::Status read(absl::Time& time) const override {
    int64_t seconds = 0;
    absl::Status status = field("seconds", 1, [&](const Source& value) { return value.read(seconds); });
    time = absl::FromUnixSeconds(seconds);
    return status;
  }
  absl::Status read(QuantityText& quantity) const override {
    return field("string", 1, [&](const Source& value) { return value.read(quantity.text); });
  }
  // No kind that is read in protobuf has these.
  absl::Status read(double& /*number*/) const override { return not_protobuf_for("no fraction"); }
  absl::Status read(Json& /*json*/) const override { return not_protobuf_for("no free-form value"); }

  absl::Status field(std::string_view name, int number, Visitor visit) const override {
    if (!split_ && !(is(kBytes) && split_message(occurrences_.back().bytes, fields_))) {
      fields_.clear();
      return not_protobuf_for("a message");
    }
    split_ = true;
    const std::span<const WireField> found = std::ranges::equal_range(
        std::as_const(fields_), static_cast<uint32_t>(number), {}, &WireField::number);
    if (found.empty()) return absl::OkStatus();
    absl::Status status = visit(ProtobufSource(found));
    return status.ok() || name.empty() ? status : error_under(absl::StrCat(".", name), status);
  }

  absl::Status inlined(int number, Visitor visit) const override { return field("", number, visit); }

  absl::Status elements(Visitor visit) const override {
    for (size_t i = 0; i < occurrences_.size(); ++i) {
      const absl::Status status = visit(ProtobufSource(occurrences_.subspan(i, 1)));
      if (!status.ok()) return error_under(absl::StrCat("[", i, "]"), status);
    }
    return absl::OkStatus();
  }

  absl::Status entries(EntryVisitor visit) const override {
    std::string key;
    return elements([&](const Source& entry) {
      key.clear();
      const absl::Status status = entry.inlined(1, [&](const Source& text) { return text.read(key); });
      return status.ok() ? entry.inlined(2, [&](const Source& value) { return visit(key, value); }) : status;
    });
  }

 private:
  bool is(WireType type) const { return !occurrences_.empty() && occurrences_.back().type == type; }

  std::span<const WireField> occurrences_;
  mutable WireFields fields_;
  mutable bool split_ = false;
};

// Replaces a message by the bytes of its field of this number.
bool descend(WireField& message, uint32_t number) {
  WireFields fields;
  if (message.type != kBytes || !split_message(message.bytes, fields)) return false;
  const auto* inner = std::ranges::find(fields, number, &WireField::number);
  if (inner == fields.end() || inner->type != kBytes) return false;
  message = {message.number, kBytes, inner->value, inner->bytes};
  return true;
}

// A body is four magic bytes and an envelope, whose second field is the object.
bool open_envelope(WireField& body) {
  std::string_view rest = body.bytes;
  if (!absl::ConsumePrefix(&rest, std::string_view("k8s\0", 4))) return false;
  body = {body.number, kBytes, rest.size(), rest};
  return descend(body, 2);
}

}  // namespace

absl::Status parse_protobuf(std::string_view body, Source::Visitor visit) {
  WireField object{1, kBytes, body.size(), body};
  return open_envelope(object) ? visit(ProtobufSource(std::span(&object, 1))) : not_protobuf_for("an object");
}

absl::Status parse_protobuf_event(std::string_view frame, Source::Visitor visit) {
  WireFields event;
  if (!split_message(frame, event)) return not_protobuf_for("a watch event");
  auto* object = std::ranges::find(event, 2U, &WireField::number);
  if (object == event.end() || !descend(*object, 1) || !open_envelope(*object))
    return not_protobuf_for("an object");
  return visit(ProtobufSource(std::move(event)));
}

}  // namespace muster::kube
