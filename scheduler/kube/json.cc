#include "scheduler/kube/json.h"

#include <utility>

namespace muster::kube {
namespace {

template <class T>
const T& get_or_empty(const Json::Value& value) {
  static const T kEmpty{};
  const T* found = std::get_if<T>(&value);
  return found != nullptr ? *found : kEmpty;
}

}  // namespace

Json::Json() = default;
Json::Json(std::nullptr_t) {}
Json::Json(bool value) : value_(value) {}
Json::Json(int64_t value) : value_(value) {}
Json::Json(double value) : value_(value) {}
Json::Json(const char* text) : value_(std::string(text)) {}
Json::Json(std::string_view text) : value_(std::string(text)) {}
Json::Json(std::string text) : value_(std::move(text)) {}
Json::Json(Array items) : value_(std::move(items)) {}
Json::Json(Object members) : value_(std::move(members)) {}
Json::Json(const Json&) = default;
Json::Json(Json&&) noexcept = default;
Json::~Json() = default;

// Both assignments take the value out first, since `other` may be a part of this one.
Json& Json::operator=(const Json& other) { return *this = Json(other); }
Json& Json::operator=(Json&& other) noexcept {
  Value taken = std::move(other.value_);
  value_ = std::move(taken);
  return *this;
}

Json& Json::operator[](std::string_view key) {
  if (!std::holds_alternative<Object>(value_)) value_ = Object();
  return std::get<Object>(value_)[std::string(key)];
}

void Json::push_back(Json item) {
  if (!std::holds_alternative<Array>(value_)) value_ = Array();
  std::get<Array>(value_).push_back(std::move(item));
}

const Json& Json::operator[](std::string_view key) const {
  static const Json kNull;
  const auto found = members().find(key);
  return found != members().end() ? found->second : kNull;
}

bool Json::is_null() const { return std::holds_alternative<std::nullptr_t>(value_); }
bool Json::as_bool() const { return get_or_empty<bool>(value_); }
int64_t Json::as_int() const { return get_or_empty<int64_t>(value_); }
const std::string& Json::as_string() const { return get_or_empty<std::string>(value_); }
const Json::Array& Json::items() const { return get_or_empty<Array>(value_); }
const Json::Object& Json::members() const { return get_or_empty<Object>(value_); }
bool Json::operator==(const Json& other) const { return value_ == other.value_; }

std::string format_time(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone());
}

std::string format_micro_time(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", time, absl::UTCTimeZone());
}

}  // namespace muster::kube
