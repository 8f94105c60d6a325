// A small JSON value, for request bodies and for parts of an object that have no fixed form.
//
//   Json binding = Json::Object{{"target", Json::Object{{"kind", "Node"}, {"name", node}}}};
//   binding["metadata"]["uid"] = uid;
//   request.body = binding.dump();
#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

namespace muster::kube {

class Json {
 public:
  using Array = std::vector<Json>;
  using Object = std::map<std::string, Json, std::less<>>;
  using Value = std::variant<std::nullptr_t, bool, int64_t, double, std::string, Array, Object>;

  Json();
  Json(std::nullptr_t);
  Json(bool value);
  Json(int64_t value);
  template <std::integral Integer>
  Json(Integer value) : Json(static_cast<int64_t>(value)) {}
  Json(double value);
  Json(const char* text);
  Json(std::string_view text);
  Json(std::string text);
  Json(Array items);
  Json(Object members);
  Json(const Json&);
  Json(Json&&) noexcept;
  Json& operator=(const Json&);
  Json& operator=(Json&&) noexcept;
  ~Json();

  // Refuses nesting deeper than kMaxDepth.
  static absl::StatusOr<Json> parse(std::string_view text);
  static constexpr int kMaxDepth = 200;
  // Compact text. Bytes that are not UTF-8 become U+FFFD.
  std::string dump() const;

  // The member to write to, added if missing. A value that is no object becomes one first.
  Json& operator[](std::string_view key);
  // Appends. A value that is no array becomes one first.
  void push_back(Json item);

  // Reading never fails: what is missing or of another type gives null, false, 0 or empty.
  const Json& operator[](std::string_view key) const;
  bool is_null() const;
  bool as_bool() const;
  int64_t as_int() const;
  const std::string& as_string() const;
  const Array& items() const;
  const Object& members() const;
  const Value& value() const { return value_; }

  bool operator==(const Json& other) const;

 private:
  Value value_;
};

// A metav1.Time, in whole seconds: conditions use it.
std::string format_time(absl::Time time);
// A metav1.MicroTime, with exactly six fractional digits: Events and Leases use it.
std::string format_micro_time(absl::Time time);

}  // namespace muster::kube
