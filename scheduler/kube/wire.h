// Decodes API objects into plain structs. A struct declares each field once, with its JSON name and
// its protobuf number (0 in a custom resource), and a Source supplies the values in either encoding:
//
//   struct Volume {
//     std::string name;
//     VolumeSource source;
//     void fields(auto& f) {
//       f("name", 1, name);
//       f.inlined(2, source);  // JSON spreads its members in this object; protobuf nests them.
//     }
//   };
//
// A member is a string, an integer, a bool, a double, an absl::Time, a QuantityText, a Json, a struct
// with fields(), or an optional, a vector or a string-keyed map of these. A field that is absent or
// null keeps its default, and fields that are not declared are skipped.
#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "scheduler/kube/transport.h"

namespace muster::kube {

class Json;

// A resource.Quantity as it was written, such as "100m" or "8Gi".
struct QuantityText {
  std::string text;

  bool operator==(const QuantityText&) const = default;
};

// One encoded value, valid only during the call that it is passed to. Reading it as the wrong type is
// an error that names the path to the field.
class Source {
 public:
  using Visitor = absl::FunctionRef<absl::Status(const Source&)>;
  using EntryVisitor = absl::FunctionRef<absl::Status(const std::string& key, const Source&)>;

  virtual absl::Status read(std::string& text) const = 0;
  virtual absl::Status read(int64_t& number) const = 0;
  virtual absl::Status read(double& number) const = 0;
  virtual absl::Status read(bool& flag) const = 0;
  virtual absl::Status read(absl::Time& time) const = 0;
  virtual absl::Status read(QuantityText& quantity) const = 0;
  virtual absl::Status read(Json& json) const = 0;

  // Visits the field if it is present.
  virtual absl::Status field(std::string_view name, int number, Visitor visit) const = 0;
  virtual absl::Status inlined(int number, Visitor visit) const = 0;
  virtual absl::Status elements(Visitor visit) const = 0;
  virtual absl::Status entries(EntryVisitor visit) const = 0;

 protected:
  ~Source() = default;
};

// Parses a body in the encoding that `content_type` names, and visits its root.
absl::Status parse_body(std::string_view content_type, std::string_view body, Source::Visitor visit);

// Puts `step` in front of the path in an error, which then reads ".spec.containers[0].name: ...".
absl::Status error_under(std::string_view step, const absl::Status& error);

// Reads `source` into a value of any supported member type.
template <class T>
absl::Status read_into(const Source& source, T& value);

// The `f` that fields() is given. It stops at the first error.
struct FieldReader {
  const Source& source;
  absl::Status status;

  template <class T>
  void operator()(std::string_view name, int number, T& member) {
    if (!status.ok()) return;
    status = source.field(name, number, [&](const Source& value) { return read_into(value, member); });
  }

  template <class T>
  void inlined(int number, T& member) {
    if (!status.ok()) return;
    status = source.inlined(number, [&](const Source& value) { return read_into(value, member); });
  }
};

template <class T>
absl::Status read_into(const Source& source, T& value) {
  if constexpr (requires { source.read(value); }) {
    return source.read(value);
  } else if constexpr (std::integral<T>) {
    int64_t wide = 0;
    if (absl::Status status = source.read(wide); !status.ok()) return status;
    if (!std::in_range<T>(wide)) return absl::InvalidArgumentError("the number is out of range");
    value = static_cast<T>(wide);
    return absl::OkStatus();
  } else if constexpr (requires(FieldReader reader) { value.fields(reader); }) {
    FieldReader reader{source};
    value.fields(reader);
    return std::move(reader.status);
  } else if constexpr (requires { value.has_value(); }) {
    value = typename T::value_type();
    absl::Status status = read_into(source, *value);
    // Protobuf has an empty time where JSON has null.
    if constexpr (std::same_as<typename T::value_type, absl::Time>) {
      if (value == absl::Time()) value.reset();
    }
    return status;
  } else if constexpr (requires { typename T::mapped_type; }) {
    return source.entries(
        [&](const std::string& key, const Source& entry) { return read_into(entry, value[key]); });
  } else {
    return source.elements([&](const Source& element) {
      typename T::value_type item{};
      absl::Status status = read_into(element, item);
      value.push_back(std::move(item));
      return status;
    });
  }
}

template <class T>
absl::StatusOr<T> decode(const Source& source) {
  T value{};
  if (absl::Status status = read_into(source, value); !status.ok()) return status;
  return value;
}

template <class T>
absl::StatusOr<T> decode_body(std::string_view content_type, std::string_view body) {
  T value{};
  absl::Status status =
      parse_body(content_type, body, [&](const Source& root) { return read_into(root, value); });
  if (!status.ok()) return status;
  return value;
}

// Decodes the body, whatever the HTTP status.
template <class T>
absl::StatusOr<T> decode(const Response& response) {
  return decode_body<T>(response.content_type, response.body);
}

template <class T>
absl::StatusOr<T> decode_json(std::string_view text) {
  return decode_body<T>(kJson, text);
}

using StringMap = std::map<std::string, std::string>;

struct OwnerReference {
  std::string api_version;
  std::string kind;
  std::string name;
  std::string uid;
  bool controller = false;

  void fields(auto& f) {
    f("kind", 1, kind);
    f("name", 3, name);
    f("uid", 4, uid);
    f("apiVersion", 5, api_version);
    f("controller", 6, controller);
  }
};

struct ObjectMeta {
  std::string name;
  std::string namespace_name;
  std::string uid;
  std::string resource_version;
  int64_t generation = 0;
  absl::Time creation_timestamp;
  std::optional<absl::Time> deletion_timestamp;
  std::optional<int64_t> deletion_grace_period_seconds;
  StringMap labels;
  StringMap annotations;
  std::vector<OwnerReference> owner_references;
  std::vector<std::string> finalizers;

  void fields(auto& f) {
    f("name", 1, name);
    f("namespace", 3, namespace_name);
    f("uid", 5, uid);
    f("resourceVersion", 6, resource_version);
    f("generation", 7, generation);
    f("creationTimestamp", 8, creation_timestamp);
    f("deletionTimestamp", 9, deletion_timestamp);
    f("deletionGracePeriodSeconds", 10, deletion_grace_period_seconds);
    f("labels", 11, labels);
    f("annotations", 12, annotations);
    f("ownerReferences", 13, owner_references);
    f("finalizers", 14, finalizers);
  }
};

// As much of any object's metadata as can be read, even if the rest of it cannot.
ObjectMeta metadata_of(const Source& object);

// A metav1.Status: the body of most refusals, and of a watch's ERROR event.
struct ApiStatus {
  struct Cause {
    std::string reason;

    void fields(auto& f) { f("reason", 1, reason); }
  };
  struct Details {
    std::vector<Cause> causes;
    int retry_after_seconds = 0;

    void fields(auto& f) {
      f("causes", 4, causes);
      f("retryAfterSeconds", 5, retry_after_seconds);
    }
  };

  std::string message;
  std::string reason;
  Details details;
  int code = 0;

  void fields(auto& f) {
    f("message", 3, message);
    f("reason", 4, reason);
    f("details", 5, details);
    f("code", 6, code);
  }
};

}  // namespace muster::kube
