// JSON text: the Source that reads it, and Json's parse and dump. Only this file sees nlohmann_json.
#include <limits>

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>

#include "scheduler/kube/json.h"
#include "scheduler/kube/protobuf.h"
#include "scheduler/kube/wire.h"

namespace muster::kube {
namespace {

using Document = nlohmann::json;

bool fits_int64(const Document& value) {
  if (value.is_number_unsigned()) return value.get<uint64_t>() <= std::numeric_limits<int64_t>::max();
  return value.is_number_integer();
}

// False if `from` nests more than `depth_left` deep.
bool to_json(const Document& from, int depth_left, Json& to) {
  if (from.is_structured() && depth_left == 0) return false;
  if (from.is_object()) {
    to = Json::Object();
    for (const auto& [key, member] : from.get_ref<const Document::object_t&>()) {
      if (!to_json(member, depth_left - 1, to[key])) return false;
    }
  } else if (from.is_array()) {
    Json::Array items(from.size());
    for (size_t i = 0; i < items.size(); ++i) {
      if (!to_json(from[i], depth_left - 1, items[i])) return false;
    }
    to = std::move(items);
  } else if (from.is_string()) {
    to = from.get_ref<const std::string&>();
  } else if (from.is_boolean()) {
    to = from.get<bool>();
  } else if (from.is_number()) {
    to = fits_int64(from) ? Json(from.get<int64_t>()) : Json(from.get<double>());
  } else {
    to = nullptr;
  }
  return true;
}

struct ToDocument {
  Document operator()(const Json::Array& items) const {
    Document array = Document::array();
    for (const Json& item : items) array.push_back(std::visit(*this, item.value()));
    return array;
  }
  Document operator()(const Json::Object& members) const {
    Document object = Document::object();
    for (const auto& [key, member] : members) object[key] = std::visit(*this, member.value());
    return object;
  }
  Document operator()(const auto& scalar) const { return Document(scalar); }
};

class JsonSource final : public Source {
 public:
  explicit JsonSource(const Document& value) : value_(value) {}

  absl::Status read(std::string& text) const override {
    if (!value_.is_string()) return expected("a string");
    text = value_.get_ref<const std::string&>();
    return absl::OkStatus();
  }

  absl::Status read(int64_t& number) const override {
    if (!fits_int64(value_)) return expected("a 64-bit integer");
    number = value_.get<int64_t>();
    return absl::OkStatus();
  }

  absl::Status read(double& number) const override {
    if (!value_.is_number()) return expected("a number");
    number = value_.get<double>();
    return absl::OkStatus();
  }

  absl::Status read(bool& flag) const override {
    if (!value_.is_boolean()) return expected("true or false");
    flag = value_.get<bool>();
    return absl::OkStatus();
  }

  absl::Status read(absl::Time& time) const override {
    const bool parsed =
        value_.is_string() &&
        absl::ParseTime(absl::RFC3339_full, value_.get_ref<const std::string&>(), &time, nullptr);
    return parsed ? absl::OkStatus() : expected("an RFC 3339 time");
  }

  absl::Status read(QuantityText& quantity) const override {
    if (value_.is_string()) return read(quantity.text);
    if (!value_.is_number()) return expected("a quantity");
    quantity.text = value_.dump();
    return absl::OkStatus();
  }

  absl::Status read(Json& json) const override {
    if (to_json(value_, Json::kMaxDepth, json)) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("nested more than ", Json::kMaxDepth, " deep"));
  }

  absl::Status field(std::string_view name, int, Visitor visit) const override {
    if (!value_.is_object()) return expected("an object");
    const auto& members = value_.get_ref<const Document::object_t&>();
    const auto found = members.find(name);
    if (found == members.end() || found->second.is_null()) return absl::OkStatus();
    const absl::Status status = visit(JsonSource(found->second));
    return status.ok() ? status : error_under(absl::StrCat(".", name), status);
  }

  absl::Status inlined(int, Visitor visit) const override { return visit(*this); }

  absl::Status elements(Visitor visit) const override {
    if (!value_.is_array()) return expected("a list");
    for (size_t i = 0; i < value_.size(); ++i) {
      const absl::Status status = visit(JsonSource(value_[i]));
      if (!status.ok()) return error_under(absl::StrCat("[", i, "]"), status);
    }
    return absl::OkStatus();
  }

  absl::Status entries(EntryVisitor visit) const override {
    if (!value_.is_object()) return expected("an object");
    for (const auto& [key, member] : value_.get_ref<const Document::object_t&>()) {
      const absl::Status status = visit(key, JsonSource(member));
      if (!status.ok()) return error_under(absl::StrCat("[", absl::CEscape(key), "]"), status);
    }
    return absl::OkStatus();
  }

 private:
  // A null in a list or a map leaves the default, as it does in Kubernetes' own decoder.
  absl::Status expected(std::string_view what) const {
    if (value_.is_null()) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("expected ", what, ", found ", value_.type_name()));
  }

  const Document& value_;
};

}  // namespace

absl::Status parse_body(std::string_view content_type, std::string_view body, Source::Visitor visit) {
  if (content_type.contains("protobuf")) return parse_protobuf(body, visit);
  Document document;
  // The library's own messages quote the text, which may be a credential.
  try {
    document = Document::parse(body);
  } catch (const Document::parse_error& error) {
    return absl::InvalidArgumentError(absl::StrCat("malformed JSON at byte ", error.byte));
  } catch (const Document::out_of_range&) {
    return absl::InvalidArgumentError("a JSON number is out of range");
  }
  return visit(JsonSource(document));
}

absl::StatusOr<Json> Json::parse(std::string_view text) { return decode_json<Json>(text); }

std::string Json::dump() const {
  return std::visit(ToDocument(), value_).dump(-1, ' ', false, Document::error_handler_t::replace);
}

}  // namespace muster::kube
